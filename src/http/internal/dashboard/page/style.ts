export const style: string = `
:root {
  color-scheme: light dark;
  --page: #f2f3f5; --card: #fff; --text: #1a1e24; --muted: #5b6470; --line: #dde0e5; --tint: #eef2f8;
  --good: #17703a; --warn: #955500; --bad: #c0202c; --bad-tint: #fdeced;
  --succeeded: #2166c4; --refused: #c26a00; --failed: #c0202c; --interrupted: #6b7480; --mean: #2166c4; --p99: #8345c2;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #101317; --card: #1b1f26; --text: #e7eaee; --muted: #9ba5b2; --line: #343b46; --tint: #232b38;
    --good: #62cf8b; --warn: #f2b04e; --bad: #ff858c; --bad-tint: #3b2026;
    --succeeded: #6fabff; --refused: #f2b04e; --failed: #ff858c; --interrupted: #9ba5b2; --mean: #6fabff; --p99: #c79bf7;
  }
}
* { box-sizing: border-box; margin: 0; min-width: 0 }
[hidden], .alarm:empty, .stack:empty, .outcome:empty { display: none !important }
body {
  background: var(--page); color: var(--text); font: 14px/1.4 system-ui, sans-serif;
  font-variant-numeric: tabular-nums; overflow-wrap: anywhere;
}
h1, h2 { font-size: 18px }
h3, th, dt { font-size: 13px; font-weight: 600; text-align: left }
small, .muted, th, dt { color: var(--muted) }
small { display: block; font-size: 12px }
code { font: 12px/1.4 ui-monospace, monospace }
.bad { color: var(--bad) }
.good { color: var(--good) }
button, input, select {
  font: inherit; color: inherit; background: var(--card); border: 1px solid var(--muted); border-radius: 6px;
  padding: 4px 10px; min-height: 32px;
}
button { cursor: pointer; flex: none }
button:hover { background: var(--tint) }
@media (pointer: coarse) { button, input, select { min-height: 44px } input, select { font-size: 16px } }

header { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 10px }
header > button, header > small { margin-left: auto }
body > header { padding: 12px 16px; background: var(--card); border-bottom: 1px solid var(--line) }
.alarm { position: sticky; top: 0; z-index: 1; padding: 10px 16px; background: var(--bad); color: var(--card); font-weight: 600 }
main {
  display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 400px), 1fr)); align-items: start;
  gap: 14px; padding: 14px 16px;
}
main.stale { opacity: .55; filter: grayscale(1) }
footer { padding: 0 16px 24px; text-align: center }
nav { display: flex; justify-content: center; align-items: center; gap: 12px }
@media (max-width: 600px) { main { padding: 10px 8px } body > header input { width: 100% } }

article, .stack, fieldset, dialog[open] { display: flex; flex-direction: column; gap: 12px }
article { padding: 14px; background: var(--card); border: 1px solid var(--line); border-radius: 10px }
article.degraded { border-color: var(--bad); box-shadow: 0 0 0 1px var(--bad) }
article.failing, article.refusing { border-color: var(--warn) }
.badges { display: flex; flex-wrap: wrap; gap: 6px }
.badge { padding: 1px 9px; border: 1px solid; border-radius: 12px; font-size: 13px; font-weight: 600; white-space: nowrap }
.badge.degraded { background: var(--bad); border-color: var(--bad); color: var(--card) }
.badge.failing, .badge.refusing { color: var(--warn) }
.badge.healthy { color: var(--good) }
.note { display: grid; gap: 2px; padding: 8px 10px; background: var(--tint); border-radius: 6px }
.problems { background: var(--bad-tint) }
.problems p { font-weight: 600 }
.problems p::first-letter { text-transform: uppercase }
.error { display: block; max-height: 5.6em; overflow: auto; white-space: pre-wrap }

.legend, figcaption { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 12px; font-size: 13px }
.legend h3, figcaption h3 { width: 100% }
.key { white-space: nowrap }
.key b { font-size: 15px }
figcaption { margin-bottom: 2px }
.swatch, .stroke { display: inline-block; margin-right: 5px }
.swatch { width: 11px; height: 11px }
.stroke { width: 16px; height: 3px; vertical-align: middle }
.stroke.succeeded, .stroke.mean { background: var(--succeeded) }
.stroke.refused { background: repeating-linear-gradient(90deg, var(--refused) 0 6px, transparent 0 10px) }
.stroke.p99 { background: repeating-linear-gradient(90deg, var(--p99) 0 6px, transparent 0 10px) }
.stroke.failed { background: repeating-linear-gradient(90deg, var(--failed) 0 2px, transparent 0 4px) }
.stroke.interrupted { background: repeating-linear-gradient(90deg, var(--interrupted) 0 8px, transparent 0 11px) }
.bar { display: flex; gap: 6px; height: 16px; margin-top: 4px }
.permits { display: flex; flex: 1; overflow: hidden; border: 1px solid var(--muted); border-radius: 4px }
.bar i:not(.free) { min-width: 4px }
.running { background: var(--succeeded) }
.abandoned { background: repeating-linear-gradient(135deg, var(--bad) 0 3px, var(--bad-tint) 0 5px) }
.queued { border: 1px solid var(--refused); background: radial-gradient(var(--refused) 35%, transparent 45%) 0 0 / 4px 4px }
.bar .queued { border-radius: 4px }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 280px), 1fr)); gap: 10px }
.plot { height: 100px; overflow: hidden }

dl { display: grid; grid-template-columns: 76px 1fr; gap: 3px 8px; font-size: 13px }
table { width: 100%; border-collapse: collapse; font-size: 13px }
th, td { padding: 2px 8px 2px 0; vertical-align: top; border-bottom: 1px solid var(--line) }
th, .stack td:nth-child(2), .stack td:nth-child(3) { white-space: nowrap }
td bdi { display: block; max-height: 2.8em; overflow: auto }
summary { cursor: pointer; color: var(--muted) }

dialog {
  margin: auto; width: 460px; max-width: calc(100vw - 16px); padding: 16px;
  background: var(--card); color: inherit; border: 1px solid var(--muted); border-radius: 10px;
}
dialog::backdrop { background: #0008 }
fieldset { padding: 0; border: 0 }
form, label, .actions { display: flex; align-items: center; gap: 8px }
form label, label span { flex: 1 }
label input, form select { width: 110px }
.actions { flex-wrap: wrap }
.actions button { flex: 1 0 auto }
.outcome { position: sticky; bottom: -16px; padding: 8px 0; background: var(--card); font-weight: 600; white-space: pre-wrap }
`
