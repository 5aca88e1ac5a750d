import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dist"] },
  js.configs.recommended,
  {
    files: ["src/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: "Identifier[name=/HTML$/], TemplateElement[value.raw=/dangerouslySet/]",
          message: "Users' text stays text.",
        },
      ],
    },
  },
  { files: ["build.js", "tests/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
