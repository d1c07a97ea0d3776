import { render } from "preact";
import { App } from "./app.tsx";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/agent.css";
import "./styles/run.css";
import "./styles/lists.css";
import "./styles/usage.css";

render(<App />, document.body);
