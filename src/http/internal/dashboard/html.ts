// The page's script is the text of its functions, so no build step or file has to find its way into a user's bundle.
// For that, nothing in ./page may use a value from outside its function: each part is handed those that it needs.
import { makeCard } from "./page/card.ts"
import { makeCharts } from "./page/charts.ts"
import { makeControls } from "./page/controls.ts"
import { makeFacts } from "./page/facts.ts"
import { makeKit } from "./page/kit.ts"
import { main } from "./page/main.ts"
import { makeSections } from "./page/sections.ts"
import { style } from "./page/style.ts"

const probe = (): unknown => {
  const inner = () => {}
  return [inner, inner]
}

const scriptOf = (): string => {
  // To keep the names of functions, tsx and bundlers pass each to a helper, whose own name a minifier changes.
  const helper = /([\w$]+)\(/.exec(String(probe).replace(/\bfunction\b[^(]*/g, ""))?.[1]
  const parts = Object.entries({ makeCard, makeCharts, makeControls, makeFacts, makeKit, makeSections })
  return [
    `"use strict";{`,
    helper === undefined ? "" : `const ${helper} = (named) => named;`,
    `(${String(main)})({${parts.map(([name, part]) => `${name}: ${String(part)}`).join(",\n")}})}`
  ].join("\n")
}

/** It has no text of the user's: all of that arrives as JSON, and becomes text nodes. */
export const htmlOf = (nonce: string): string => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Compartments</title>
<link rel="icon" href="data:,">
<style nonce="${nonce}">${style}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script nonce="${nonce}">${scriptOf()}</script>
</body>
</html>`

export const policyOf = (nonce: string): string =>
  `default-src 'none'; script-src 'nonce-${nonce}'; style-src 'nonce-${nonce}'; connect-src 'self'; img-src data:; ` +
  "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
