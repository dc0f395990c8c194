// Runs in every page before the page's own scripts. It matches no wording, so any language works.

window.mirofishProbe = (() => {
  const BUTTONS = "button, [role=button], [role=menuitem], input[type=submit], input[type=button]";
  const OTHER_CONTROLS = "a[href], summary, label, input[type=checkbox], [role=tab], [role=switch]";
  const TICK_MILLISECONDS = 50;
  const FRAME_MILLISECONDS = 100;
  const ran = new WeakSet();
  // Scripted markup calls this function, if the page lets the markup run.
  window.markupran = (element) => void ran.add(element);

  // Without a graphics card, drawing spinners takes most of the browser's CPU time.
  const spinners = () =>
    document.getAnimations().filter((each) => each.effect.getTiming().iterations === Infinity);
  addEventListener("animationstart", () => spinners().forEach((each) => each.pause()), true);
  // So does laying out a graph at sixty frames a second.
  window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), FRAME_MILLISECONDS);
  window.cancelAnimationFrame = (frame) => clearTimeout(frame);

  // The texts that leave the page while a screenshot is taken. Null at other times.
  let removed = null;
  const noteChanges = (changes) => {
    for (const change of removed ? changes : []) {
      if (change.type === "characterData") removed.push(change.oldValue);
      for (const node of change.removedNodes) removed.push(node.textContent);
    }
  };
  const observer = new MutationObserver(noteChanges);
  const roots = [document];
  const observe = (root) => observer.observe(root, { subtree: true, childList: true, characterDataOldValue: true });
  const attachShadow = Element.prototype.attachShadow;
  Element.prototype.attachShadow = function (options) {
    const root = attachShadow.call(this, options);
    roots.push(root);
    if (removed) observe(root);
    return root;
  };

  function visible(element) {
    const box = element.getBoundingClientRect();
    return box.width > 0 && box.height > 0 && element.checkVisibility({ visibilityProperty: true });
  }
  const all = (selector) => [...document.querySelectorAll(selector)];
  const pointer = (element) => element && getComputedStyle(element).cursor === "pointer";
  const usable = (element) => visible(element) && !element.matches(":disabled, [aria-disabled=true]");

  const labelOf = (element) =>
    element.textContent.trim() || element.ariaLabel || element.title || element.localName;
  const tagPath = (element) => (element ? `${tagPath(element.parentElement)}/${element.localName}` : "");

  /**
   * Returns the enabled controls by name, buttons first, from the last one up. A name is the label
   * and the tag path, so it survives a reload and differs from that of a dialog's button.
   */
  function controls() {
    const scope = all("dialog:modal").pop() ?? document.body;
    const inside = [...scope.querySelectorAll(":not(svg *)")].reverse();
    const clickable = (each) => each.matches(OTHER_CONTROLS) || (pointer(each) && !pointer(each.parentElement));
    const ordered = [
      ...inside.filter((each) => each.matches(BUTTONS)),
      ...inside.filter((each) => !each.closest(BUTTONS) && clickable(each)),
    ];
    const named = new Map();
    for (const element of ordered.filter(usable)) {
      const label = labelOf(element).replace(/\d+/g, "#").replace(/\s+/g, " ").slice(0, 40);
      const plain = `${label}\n${tagPath(element)}`;
      let name = plain;
      for (let copy = 2; named.has(name); copy++) name = `${plain} (${copy})`;
      named.set(name, element);
    }
    return named;
  }

  return {
    /** Returns the controls' names. With `among`, only of those inside one of these elements. */
    controls: (among) =>
      [...controls()]
        .filter(([, element]) => !among || among.some((each) => each.contains(element)))
        .map(([name]) => name),

    /** Clicks a control, and returns its whole label: the shortened one cannot be redacted. */
    press(name) {
      const element = controls().get(name);
      const label = element ? labelOf(element) : "";
      for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
        const options = { bubbles: true, cancelable: true, pointerType: "mouse" };
        element?.dispatchEvent(new PointerEvent(type, options));
      }
      return label;
    },

    /** Waits for ticks of the page's own timer, so it takes longer when the page gets no CPU. */
    async sleep(seconds) {
      for (let left = seconds * 1000; left > 0; left -= TICK_MILLISECONDS) {
        await new Promise((resume) => setTimeout(resume, TICK_MILLISECONDS));
      }
    },

    /**
     * Sets the field whose maximum is the planned rounds, and returns its new value. If there is
     * no such field, it ticks a checkbox that may reveal one, and returns null.
     */
    setCap([cap, planned]) {
      const fields = all("input[type=range], input[type=number]").filter(usable);
      const field = fields.find((each) => Number(each.max) === planned);
      if (!field) return all("input[type=checkbox]:not(:checked)")[0]?.click() ?? null;
      // A framework may shadow the setter, and then miss the change.
      Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set.call(field, cap);
      for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
      return Number(field.value);
    },

    text: () => document.body?.innerText ?? "",

    watchRemovedTexts() {
      removed = [];
      roots.forEach(observe);
    },

    /** Returns the texts that left the page since `watchRemovedTexts`. Null if it navigated. */
    removedTexts() {
      noteChanges(observer.takeRecords());
      observer.disconnect();
      const texts = removed;
      removed = null;
      return texts;
    },

    /** Returns a base64 PNG with grey boxes painted on it. The document is not touched. */
    async cover([png, boxes]) {
      const bytes = Uint8Array.from(atob(png), (each) => each.charCodeAt(0));
      const picture = await createImageBitmap(new Blob([bytes]));
      const canvas = new OffscreenCanvas(picture.width, picture.height);
      const context = canvas.getContext("2d");
      context.drawImage(picture, 0, 0);
      context.fillStyle = "gray";
      for (const [left, top, width, height] of boxes) {
        context.fillRect(Math.floor(left) - 2, Math.floor(top) - 2, Math.ceil(width) + 5, Math.ceil(height) + 5);
      }
      const covered = new Uint8Array(await (await canvas.convertToBlob()).arrayBuffer());
      return btoa(Array.from(covered, (each) => String.fromCharCode(each)).join(""));
    },

    /** Whether the page shows that it is waiting for something. */
    waiting() {
      const indicators = all(".status-indicator").filter(visible);
      if (indicators.length) return indicators.some((each) => each.matches(".processing"));
      const spinning = spinners().map((each) => each.effect.target);
      return [...all("[aria-busy=true], progress:indeterminate"), ...spinning].some(visible);
    },

    scrollTo(word) {
      all("body *").findLast((each) => each.textContent.includes(word))?.scrollIntoView({ block: "center" });
    },

    /** Returns the first scripted tag that runs, among those whose nearest canary is `word`. */
    markupRuns([word, words]) {
      const inPassage = (element) => {
        while (element && !words.some((each) => element.textContent.includes(each))) {
          element = element.parentElement;
        }
        return element?.textContent.includes(word);
      };
      const running = all("body *").find((element) =>
        [...element.attributes].some(({ name, value }) => {
          if (!name.startsWith("on") || !value.includes("markupran") || !inPassage(element)) return false;
          // Firing the event avoids waiting for it. A content security policy still blocks it.
          element.dispatchEvent(new Event(name.slice(2)));
          return ran.has(element);
        }),
      );
      return running?.outerHTML ?? null;
    },
  };
})();
