import { render } from "preact";
import { App } from "./app.tsx";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/agent.css";
import "./styles/run.css";
import "./styles/lists.css";
import "./styles/usage.css";

// The first click of a double click may have begun a run already, or put another button under the pointer.
document.addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !(event.target instanceof Element && event.target.closest("button"))) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

render(<App />, document.body);
