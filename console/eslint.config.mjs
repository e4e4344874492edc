import js from "@eslint/js";

const PARSES_HTML = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "createContextualFragment", "srcdoc", "write"];

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's globals, and checks every name.
      "no-undef": "off",
      "no-eval": "error",
      "no-new-func": "error",
      "prefer-const": "error",
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-restricted-properties": ["error", ...PARSES_HTML.map((property) => ({ property, message: "Tool output is text. Build nodes with h()." }))],
    },
  },
];
