// Runs in every page before the page's own scripts. It reads no wording, so any language will do.

window.mirofishProbe = (() => {
  const NATIVE = "button, [role=button], [role=menuitem], input[type=submit], input[type=button]";
  const OTHER = "a[href], summary, label, input[type=checkbox], [role=tab], [role=switch]";
  const TICK_MILLISECONDS = 50;
  const FRAME_MILLISECONDS = 100;
  const ran = new WeakSet();
  // What scripted markup calls, if the page lets it run.
  window.markupran = (element) => void ran.add(element);

  // Without a graphics card, drawing spinners takes most of the browser's CPU time.
  const endless = () =>
    document.getAnimations().filter((each) => each.effect.getTiming().iterations === Infinity);
  addEventListener("animationstart", () => endless().forEach((each) => each.pause()), true);
  // So does laying out a graph at sixty frames a second.
  window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), FRAME_MILLISECONDS);
  window.cancelAnimationFrame = (frame) => clearTimeout(frame);

  // Text that comes and goes while a screenshot is taken. Null at other times.
  let passing = null;
  const noteChanges = (changes) => {
    for (const change of passing ? changes : []) {
      if (change.type === "characterData") passing.push(change.oldValue);
      for (const node of change.removedNodes) passing.push(node.textContent);
    }
  };
  const observer = new MutationObserver(noteChanges);
  const roots = [document];
  const observe = (root) => observer.observe(root, { subtree: true, childList: true, characterDataOldValue: true });
  const attachShadow = Element.prototype.attachShadow;
  Element.prototype.attachShadow = function (options) {
    const root = attachShadow.call(this, options);
    roots.push(root);
    if (passing) observe(root);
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
  const lineage = (element) => (element ? `${lineage(element.parentElement)}/${element.localName}` : "");

  /**
   * By name: a label, then a line that tells it from a dialog's button with the same label. Names
   * stay the same when the page is opened again. Buttons come first, from the last one up.
   */
  function controls() {
    const scope = all("dialog:modal").pop() ?? document.body;
    const inside = [...scope.querySelectorAll(":not(svg *)")].reverse();
    const clickable = (each) => each.matches(OTHER) || (pointer(each) && !pointer(each.parentElement));
    const ordered = [
      ...inside.filter((each) => each.matches(NATIVE)),
      ...inside.filter((each) => !each.closest(NATIVE) && clickable(each)),
    ];
    const named = new Map();
    for (const element of ordered.filter(usable)) {
      const label = labelOf(element).replace(/\d+/g, "#").replace(/\s+/g, " ").slice(0, 40);
      const plain = `${label}\n${lineage(element)}`;
      let name = plain;
      for (let twin = 2; named.has(name); twin++) name = `${plain} (${twin})`;
      named.set(name, element);
    }
    return named;
  }

  return {
    /** With `among`, only the controls that are one of those elements, or inside one. */
    controls: (among) =>
      [...controls()]
        .filter(([, element]) => !among || among.some((each) => each.contains(element)))
        .map(([name]) => name),

    /** Returns the control's whole label. Its name holds a cut one, which cannot be redacted. */
    press(name) {
      const element = controls().get(name);
      const label = element ? labelOf(element) : "";
      for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
        const options = { bubbles: true, cancelable: true, pointerType: "mouse" };
        element?.dispatchEvent(new PointerEvent(type, options));
      }
      return label;
    },

    /** Counts the page's own timer ticks, so it lasts longer when the page gets no CPU. */
    async linger(seconds) {
      for (let left = seconds * 1000; left > 0; left -= TICK_MILLISECONDS) {
        await new Promise((resume) => setTimeout(resume, TICK_MILLISECONDS));
      }
    },

    /**
     * Sets the field whose highest value is the planned rounds, and returns what it took. Without
     * one, it ticks a box that may reveal it.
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

    noteTexts() {
      passing = [];
      roots.forEach(observe);
    },

    /** The texts that have left the page since `noteTexts`. Null if it has navigated since. */
    notedTexts() {
      noteChanges(observer.takeRecords());
      observer.disconnect();
      const texts = passing;
      passing = null;
      return texts;
    },

    /** Paints boxes over a PNG in base64, away from the document. */
    async cover([png, boxes]) {
      const bytes = Uint8Array.from(atob(png), (each) => each.charCodeAt(0));
      const picture = await createImageBitmap(new Blob([bytes]));
      const canvas = new OffscreenCanvas(picture.width, picture.height);
      const brush = canvas.getContext("2d");
      brush.drawImage(picture, 0, 0);
      brush.fillStyle = "gray";
      for (const [left, top, width, height] of boxes) {
        brush.fillRect(Math.floor(left) - 2, Math.floor(top) - 2, Math.ceil(width) + 5, Math.ceil(height) + 5);
      }
      const covered = new Uint8Array(await (await canvas.convertToBlob()).arrayBuffer());
      return btoa(Array.from(covered, (each) => String.fromCharCode(each)).join(""));
    },

    waiting() {
      const indicators = all(".status-indicator").filter(visible);
      if (indicators.length) return indicators.some((each) => each.matches(".processing"));
      const spinning = endless().map((each) => each.effect.target);
      return [...all("[aria-busy=true], progress:indeterminate"), ...spinning].some(visible);
    },

    bringIntoView(word) {
      all("body *").findLast((each) => each.textContent.includes(word))?.scrollIntoView({ block: "center" });
    },

    /** The first scripted tag that runs in the passage that holds `word`, of all planted `words`. */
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
          // Firing it now takes timing out. A content security policy still stops it.
          element.dispatchEvent(new Event(name.slice(2)));
          return ran.has(element);
        }),
      );
      return running?.outerHTML ?? null;
    },
  };
})();
