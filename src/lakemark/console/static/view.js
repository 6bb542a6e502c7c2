// One page's life: drawing it, loading what it shows, and letting go when another takes its place.

import { SignedOut } from "./api.js";
import { patch } from "./dom.js";
import { toast } from "./parts/dialogs.js";

export class View {
  render = () => null;
  hasUnsavedChanges = () => false;
  closed = false;

  constructor(root, onSignedOut) {
    this.root = root;
    this.onSignedOut = onSignedOut;
  }

  draw() {
    if (!this.closed) patch(this.root, this.render());
  }

  /** A value from the server, as `value`, `error` and `busy`. Only the latest `load` counts. */
  resource(fetcher) {
    let latest = 0;
    const resource = {
      load: async (...args) => {
        const turn = ++latest;
        resource.busy = true;
        let outcome;
        try {
          outcome = { value: await fetcher(...args), error: null };
        } catch (error) {
          if (error instanceof SignedOut) return this.onSignedOut();
          outcome = { error: error.message };
        }
        if (turn !== latest) return;
        Object.assign(resource, outcome, { busy: false });
        this.draw();
      },
      clear: () => {
        latest++;
        Object.assign(resource, { value: undefined, error: null, busy: false });
      },
    };
    return resource;
  }

  /** Do `step` now and then again and again while the page is in sight. */
  async repeat(step, milliseconds) {
    await step();
    for (let waited = 0; !this.closed; waited += 100) {
      if (waited >= milliseconds() && !document.hidden) {
        await step();
        waited = 0;
      }
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
  }

  /** Do something that the user asked for, and say so if it fails. */
  async act(action) {
    try {
      await action();
    } catch (error) {
      if (error instanceof SignedOut) return this.onSignedOut();
      toast(error.message, "bad");
    }
    this.draw();
  }
}

export function debounced(action, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
