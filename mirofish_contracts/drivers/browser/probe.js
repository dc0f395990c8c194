// Runs in every page before the page's own scripts. It matches no wording, so any language works.

window.mirofishProbe = (() => {
  const BUTTONS = "button, [role=button], [role=menuitem], input[type=submit], input[type=button]";
  const OTHER_CONTROLS = "a[href], summary, label, input[type=checkbox], [role=tab], [role=switch]";
  const TICK_MILLISECONDS = 50;
  const FRAME_MILLISECONDS = 100;
  const PLACE_DEPTH = 6;
  const MOST_TICKS_TO_SETTLE = 40;
  const MOST_TICKS_FOR_A_TURN = 200;
  // Shorter delays pass while the suite waits, and longer ones are timeouts.
  const [SHORTEST_SKIPPED_DELAY, LONGEST_SKIPPED_DELAY] = [2 * FRAME_MILLISECONDS, 60_000];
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

  // Only the first class counts, since later ones tend to show a state.
  const classPath = (element) =>
    element ? `${classPath(element.parentElement)}/${element.localName}.${element.classList[0] ?? ""}` : "";

  /** Returns the enabled controls in the page's order, named by their place in the markup alone. */
  function controlsByPlace(withDrawings) {
    const scope = all("dialog:modal").pop() ?? document.body;
    const named = new Map();
    for (const element of scope.querySelectorAll(withDrawings ? "*" : ":not(svg *)")) {
      if (!visible(element) || element.parentElement.closest(`${BUTTONS}, label`)) continue;
      const isControl = element.matches(`${BUTTONS}, ${OTHER_CONTROLS}`);
      if (!(isControl || (pointer(element) && !pointer(element.parentElement)))) continue;
      if (element.matches("a[href]") && (element.origin !== location.origin || element.target)) continue;
      const place = classPath(element).split("/").slice(-PLACE_DEPTH).join("/");
      let copy = 1;
      while (named.has(`${place} ${copy}`)) copy++;
      named.set(`${place} ${copy}`, element);
    }
    return new Map([...named].filter(([, element]) => usable(element)));
  }

  const textBox = () => all("textarea, input[type=text], input[type=search], input:not([type])").findLast(usable);

  function click(element) {
    for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
      const options = { bubbles: true, cancelable: true, pointerType: "mouse", view: window };
      element?.dispatchEvent(new PointerEvent(type, options));
    }
  }

  /** Sets a field's value. A framework may shadow the setter, and would then miss the change. */
  function fill(field, value) {
    Object.getOwnPropertyDescriptor(Object.getPrototypeOf(field), "value").set.call(field, value);
    for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true }));
  }

  // The open requests that a walk waits for: writes, and reads of a new path. Polls never end.
  const awaited = new Set();
  const readPaths = new Set();
  let waitsForPolls = false;
  let [begun, open] = [0, 0];
  function begin(method, address) {
    const path = String(address).split("?")[0];
    const isPoll = (/^get$/i.test(method) || path.endsWith("status")) && readPaths.has(path);
    readPaths.add(path);
    const request = isPoll && !waitsForPolls ? null : ++begun;
    if (request) awaited.add(request);
    open++;
    return () => (open--, awaited.delete(request));
  }
  const plainOpen = XMLHttpRequest.prototype.open;
  XMLHttpRequest.prototype.open = function (method, address, ...more) {
    this.addEventListener("loadstart", () => this.addEventListener("loadend", begin(method, address)));
    return plainOpen.call(this, method, address, ...more);
  };
  const plainFetch = window.fetch;
  window.fetch = (target, options) =>
    plainFetch(target, options).finally(begin(options?.method ?? target.method ?? "GET", target.url ?? target));

  /** Does something whose repeated reads must be waited for too, such as a press on "Refresh". */
  async function withPolls(action) {
    waitsForPolls = true;
    await action();
    await tick();
    waitsForPolls = false;
  }

  // What each pending timeout and interval will do, by its number.
  const timers = new Map();
  const isSkippable = (action, delay) =>
    typeof action === "function" && delay >= SHORTEST_SKIPPED_DELAY && delay <= LONGEST_SKIPPED_DELAY;
  const plainSetTimeout = window.setTimeout;
  window.setTimeout = (action, delay, ...values) => {
    if (!isSkippable(action, delay)) return plainSetTimeout(action, delay, ...values);
    const fire = () => (clearTimeout(number), action(...values));
    const number = plainSetTimeout(fire, delay);
    timers.set(number, fire);
    return number;
  };

  const polls = new Map();
  const [plainSetInterval, plainClearInterval] = [window.setInterval, window.clearInterval];
  window.setInterval = (poll, ...more) => {
    if (!window.mirofishWalk || typeof poll !== "function") {
      const number = plainSetInterval(poll, ...more);
      if (isSkippable(poll, more[0])) timers.set(number, () => poll(...more.slice(1)));
      return number;
    }
    let turn = null;
    // A page may show an answer twice if its polls overlap, which depends on the machine's load.
    async function awaitTurn() {
      for (let ticks = 0; open && ticks < MOST_TICKS_FOR_A_TURN; ticks++) await tick();
      if (polls.has(number)) poll(...more.slice(1));
    }
    const inTurn = () => (turn ??= awaitTurn().finally(() => (turn = null)));
    const number = plainSetInterval(inTurn, ...more);
    polls.set(number, inTurn);
    return number;
  };
  // Timeouts and intervals share their numbers, and either function clears both.
  window.clearInterval = window.clearTimeout = (number) => {
    polls.delete(number);
    timers.delete(number);
    plainClearInterval(number);
  };
  const tick = () => new Promise((resume) => setTimeout(resume, TICK_MILLISECONDS));

  /** Whether, soon, no request is awaited or begun for a tick, and no transition is running. */
  async function settled() {
    for (let ticks = 0; ticks < MOST_TICKS_TO_SETTLE; ticks++) {
      const before = awaited.size ? -1 : begun;
      const ending = document.getAnimations().filter((each) => !spinners().includes(each));
      ending.forEach((each) => each.playbackRate && each.finish());
      await tick();
      if (before === begun && !all("[class*=-leave-active]").length) break;
    }
    return !awaited.size;
  }

  return {
    /** Returns what a walk needs to know of the page, or null if that still waits for an answer. */
    async screen(withDrawings) {
      if (!(await settled())) return null;
      const texts = [];
      const nodes = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
      for (let node; (node = nodes.nextNode()); ) {
        const parent = node.parentElement;
        if (node.data.trim() && parent.checkVisibility({ visibilityProperty: true })) {
          texts.push([node.data, classPath(parent)]);
        }
      }
      const controls = [...controlsByPlace(withDrawings)].map(([name, each]) => [name, labelOf(each)]);
      const isWaiting = window.mirofishProbe.waiting();
      return { texts, controls, box: classPath(textBox()), path: location.pathname, isWaiting };
    },

    /** Runs each of the page's intervals now, so that nobody waits for its polls. */
    poll: () =>
      withPolls(async () => {
        for (const each of [...polls.values()]) await each().catch(reportError);
      }),

    /** Once the page has dealt with its answers, runs its pending timeouts and intervals now. */
    async fireTimers() {
      await settled();
      // An open request may be a poll, which its own timeout must not abort.
      for (let ticks = 0; open && ticks < MOST_TICKS_TO_SETTLE; ticks++) await tick();
      for (const number of [...timers.keys()]) queueMicrotask(() => timers.get(number)?.());
      await tick();
    },

    pressAt: ([name, withDrawings]) => withPolls(() => click(controlsByPlace(withDrawings).get(name))),

    /** Types into the last text box, and presses the first button after it, or else Enter. */
    async type(text) {
      const box = textBox();
      if (!box) return;
      fill(box, text);
      await tick();
      const button = all(BUTTONS).find(
        (each) => visible(each) && box.compareDocumentPosition(each) & Node.DOCUMENT_POSITION_FOLLOWING,
      );
      if (button && usable(button)) return click(button);
      for (const type of ["keydown", "keyup"]) {
        box.dispatchEvent(new KeyboardEvent(type, { key: "Enter", bubbles: true, cancelable: true }));
      }
    },

    clearTextBox: () => void (textBox()?.value && fill(textBox(), "")),

    /** Returns the controls' names. With `among`, only of those inside one of these elements. */
    controls: (among) =>
      [...controls()]
        .filter(([, element]) => !among || among.some((each) => each.contains(element)))
        .map(([name]) => name),

    /** Clicks a control, and returns its whole label: the shortened one cannot be redacted. */
    press(name) {
      const element = controls().get(name);
      const label = element ? labelOf(element) : "";
      click(element);
      return label;
    },

    /** Waits for ticks of the page's own timer, so it takes longer when the page gets no CPU. */
    async sleep(seconds) {
      for (let left = seconds * 1000; left > 0; left -= TICK_MILLISECONDS) await tick();
    },

    /**
     * Sets the field whose maximum is the planned rounds, and returns its new value. If there is
     * no such field, it ticks a checkbox that may reveal one, and returns null.
     */
    setCap([cap, planned]) {
      const fields = all("input[type=range], input[type=number]").filter(usable);
      const field = fields.find((each) => Number(each.max) === planned);
      if (!field) return all("input[type=checkbox]:not(:checked)")[0]?.click() ?? null;
      fill(field, cap);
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
