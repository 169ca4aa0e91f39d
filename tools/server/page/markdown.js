// Shows a model's Markdown. Marked only parses it: every element is made here, and the model's text
// goes into text nodes, so nothing that it writes can run or be loaded.

// HTML is text like any other.
marked.use({ breaks: true, mangle: false, tokenizer: { html() {}, tag() {} } });

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Marked escapes inline text for HTML as it parses.
function unescaped(text) {
  const characters = { amp: "&", lt: "<", gt: ">", quot: '"', "#39": "'", nbsp: "\u00a0" };
  return text.replace(/&(amp|lt|gt|quot|#39|nbsp);/g, (_, name) => characters[name]);
}

// Any other kind of address, a relative one too, is left as it was written.
function link(token, ...label) {
  const href = unescaped(token.href);
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return token.raw;
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, ...label);
}

function codeBlock({ text, lang }) {
  const copy = element("button", { hidden: !navigator.clipboard }, "Copy");
  copy.onclick = () => navigator.clipboard.writeText(text).then(() => copy.textContent = "Copied");
  copy.onblur = () => copy.textContent = "Copy";
  return element("div", { className: "code" },
    element("div", {}, lang ?? "", copy), element("pre", {}, element("code", {}, text)));
}

function table({ header, rows, align }) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell, column) =>
    element(tag, { style: `text-align: ${align[column] ?? "start"}` }, ...nodes(cell.tokens))));
  return element("table", {}, row("th", header), ...rows.map(cells => row("td", cells)));
}

function list({ ordered, start, items }) {
  const box = item => item.task ? (item.checked ? "☑ " : "☐ ") : "";
  return element(ordered ? "ol" : "ul", ordered ? { start } : {},
    ...items.map(item => element("li", {}, box(item), ...nodes(item.tokens))));
}

function node(token) {
  const around = tag => element(tag, {}, ...nodes(token.tokens));
  switch (token.type) {
    case "paragraph": return around("p");
    case "heading": return around(`h${token.depth}`);
    case "blockquote": case "strong": case "em": case "del": return around(token.type);
    case "br": case "hr": return element(token.type);
    case "text": case "escape": return token.tokens ? around("span") : unescaped(token.text);
    case "codespan": return element("code", {}, unescaped(token.text));
    case "code": return codeBlock(token);
    case "list": return list(token);
    case "table": return table(token);
    case "link": return link(token, ...nodes(token.tokens));
    // To load one would tell its host whatever the model put in the address.
    case "image": return link(token, `[image: ${unescaped(token.text || token.href)}]`);
    default: return token.raw;
  }
}

function nodes(tokens) {
  return tokens.map(node);
}

// Blocks that have not changed stay, so that text can be selected while more of it comes.
function showMarkdown(parent, text) {
  try {
    // With the line feed, a code block is one before its end has come.
    const blocks = marked.lexer(text + "\n").filter(token => token.type !== "space");
    const sources = blocks.map(block => JSON.stringify(block));
    let kept = 0;
    while (kept < blocks.length && parent.childNodes[kept]?.source === sources[kept]) ++kept;
    while (parent.childNodes.length > kept) parent.lastChild.remove();
    for (let i = kept; i < blocks.length; ++i) {
      parent.append(node(blocks[i]));
      parent.lastChild.source = sources[i];
    }
  } catch {  // It is nested too deeply for the stack.
    parent.replaceChildren(element("div", { className: "plain" }, text));
  }
}
