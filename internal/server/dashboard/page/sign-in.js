// Asks for the token.

import { messageOf, Refusal, signIn } from "./api.js";
import { h, update } from "./dom.js";
import { code, notice } from "./parts.js";

/** @param {string | undefined} why @param {() => void} signedIn */
export function signInView(why, signedIn) {
  const token = h("input", { id: "token", type: "password", autocomplete: "off", required: true });
  const problem = h("div", { role: "alert" }, why && notice("warn", "", why));
  const form = h("form", { class: "card sign-in" },
    h("h1", {}, "Sign in"),
    h("p", { class: "muted" }, "Run ", code("weir dashboard JOB.yaml"), " and open the address that it prints, or enter the token."),
    problem,
    h("label", { for: "token" }, "Token"),
    token,
    h("button", { class: "primary" }, "Sign in"),
    h("p", { class: "muted small" }, "The token is ", code("WEIR_TOKEN"), " if that is set, and otherwise in ", code(".weir/token"),
      " beside the job file. On a node of a cluster, the command is ", code("weir dashboard"), "."));
  form.onsubmit = (event) => {
    event.preventDefault();
    signIn({ token: token.value.trim() }).then(signedIn, (error) => {
      update(problem, notice("bad", "", error instanceof Refusal && error.status === 401 ? "That is not the token." : messageOf(error)));
      token.select();
    });
  };
  return form;
}
