// Twenty turns of everyday work on one small project, in Claude Code's own tools. They were written before anyone
// looked at what forerun predicts, and must not be tuned to it.
import { join } from "node:path";
import type { Reply } from "../../src/cli/demo/scripted-model.ts";

type Call = NonNullable<Reply["calls"]>[number];

export interface Conversation {
  /** For `--model`. */
  model: string;
  env?: Record<string, string>;
  turns: Record<string, Reply[]>;
}

const lines = (count: number, line: (n: number) => string): string =>
  Array.from({ length: count }, (_, n) => `${line(n + 1)}\n`).join("");

export const FILES = {
  "CLAUDE.md": "Run `npm test` before a commit. Prices are in cents.\n",
  "README.md": "# shop\n\nA basket, its prices and its tax.\n\n## Usage\n\nSee src/cart.js.\n",
  ".gitignore": "build/\n*.log\n",
  "package.json": `${JSON.stringify({ name: "shop", version: "1.2.0", type: "module", scripts: { test: "node --test", build: "node tools/build.js" } }, null, 2)}\n`,
  "src/cart.js": `import { taxOn } from "./tax.js";

export function subtotal(items) {
  return items.reduce((sum, item) => sum + item.price, 0);
}

export function total(items, country) {
  const net = subtotal(items);
  return net + taxOn(net, country);
}
`,
  "src/tax.js": `const RATES = { de: 0.19, fr: 0.2 };

// TODO: reduced rates for books
export function taxOn(net, country) {
  return Math.floor(net * (RATES[country] ?? 0));
}
`,
  "src/format.js": 'export function money(cents) {\n\treturn (cents / 100).toFixed(2) + " €";\n}\n',
  "src/api/CLAUDE.md": "Handlers return a status and a body. They never throw.\n",
  "src/api/orders.js": `import { total } from "../cart.js";

export function createOrder({ items, country }) {
  return { status: 201, body: { total: total(items, country) } };
}
`,
  "test/cart.test.js": `import assert from "node:assert/strict";
import test from "node:test";
import { subtotal } from "../src/cart.js";

test("quantities count", () => assert.equal(subtotal([{ price: 250, quantity: 2 }]), 500));
`,
  "tools/build.js": `import { cpSync } from "node:fs";

cpSync("src", "build", { recursive: true });
console.error("warning: no source maps");
console.log("built");
`,
  "tools/setup.bat": "@echo off\r\nset PORT=3000\r\nnode src\\cart.js\r\n",
  "data/products.csv": lines(1500, (n) => `${n},product number ${n},${(n * 37) % 5000},aisle ${n % 12}`),
};

export function conversationsIn(project: string): Conversation[] {
  const at = (path: string): { file_path: string } => ({ file_path: join(project, path) });
  const read = (path: string, more = {}): Call => ({ name: "Read", args: { ...at(path), ...more } });
  const write = (path: string, content: string): Call => ({ name: "Write", args: { ...at(path), content } });
  const edit = (path: string, old_string: string, new_string: string, more = {}): Call => ({
    name: "Edit",
    args: { ...at(path), old_string, new_string, ...more },
  });
  const bash = (command: string, more = {}): Call => ({
    name: "Bash",
    args: { command, description: "Run a command", ...more },
  });
  const todo = (subject: string): Call => ({ name: "TaskCreate", args: { subject, description: subject } });
  const mark = (taskId: string, status: string): Call => ({ name: "TaskUpdate", args: { taskId, status } });
  const step = (...calls: Call[]): Reply => ({ calls });
  const saying = (text: string, ...calls: Call[]): Reply => ({ text, calls });
  const thinking = (reasoning: string, ...calls: Call[]): Reply => ({ reasoning, calls });

  return [
    {
      model: "opus",
      turns: {
        "what does this project do": [
          saying("I'll look around.", bash("ls -la"), read("README.md"), read("package.json")),
          step(read("src/cart.js"), read("src/tax.js")),
        ],
        "run the tests": [step(bash("npm test 2>&1 | tail -n 30"))],
        "fix the failing test": [
          thinking("The sum ignores the quantity.", read("test/cart.test.js")),
          saying(
            "The quantity is ignored.",
            edit("src/cart.js", "item.price,", "item.price * (item.quantity ?? 1),"),
          ),
          step(bash("npm test", { timeout: 120_000 })),
        ],
        "commit this": [
          step(bash("git status"), bash("git diff"), bash("git log --oneline -5")),
          step(
            bash(
              `git add src/cart.js && git commit -m "$(cat <<'EOF'\nCount quantities\n\nTwo teas cost as much as one.\nEOF\n)"`,
            ),
          ),
          step(bash("git status --short")),
        ],
        "add discount codes, with tests and docs": [
          thinking("First, where totals are used.", bash("grep -rn 'total(' src test")),
          step(read("src/api/orders.js")),
          step(
            write(
              "src/discount.js",
              "const CODES = { TEN: 0.1 };\n\nexport const discountOn = (net, code) => net * (CODES[code] ?? 0);\n",
            ),
          ),
          step(
            edit(
              "src/cart.js",
              "import { taxOn }",
              'import { discountOn } from "./discount.js";\nimport { taxOn }',
            ),
          ),
          step(
            edit(
              "src/cart.js",
              "country) {\n  const net = subtotal(items);",
              "country, code) {\n  const net = subtotal(items) - discountOn(subtotal(items), code);",
            ),
          ),
          saying(
            "Now the handler.",
            edit("src/api/orders.js", "items, country", "items, country, code", { replace_all: true }),
          ),
          step(
            write(
              "test/discount.test.js",
              'import assert from "node:assert/strict";\nimport test from "node:test";\nimport { discountOn } from "../src/discount.js";\n\ntest("whole cents", () => assert.equal(discountOn(255, "TEN"), 26));\n',
            ),
          ),
          step(bash("npm test")),
          thinking(
            "It needs rounding.",
            edit("src/discount.js", "net * (CODES[code] ?? 0)", "Math.round(net * (CODES[code] ?? 0))"),
          ),
          step(bash("npm test 2>&1 | tail -n 10")),
          step(
            edit("README.md", "## Usage", "## Discounts\n\nPass a code as the third argument.\n\n## Usage"),
          ),
          step(bash("git diff --stat")),
        ],
        "any TODOs left": [step(bash("grep -rn TODO src")), step(bash("grep -rn FIXME src"))],
        "bump the version and build": [
          step(bash("npm version minor --no-git-tag-version")),
          step(bash("npm run build")),
          step(bash("ls -R build")),
        ],
      },
    },
    {
      model: "sonnet",
      // The to-do tools are off by default.
      env: { CLAUDE_CODE_ENABLE_TODO_TOOLS: "1" },
      turns: {
        "rename taxOn to vatOn everywhere": [
          step(bash("grep -rn taxOn --include='*.js' .")),
          step(read("src/tax.js"), read("src/cart.js")),
          step(
            edit("src/tax.js", "taxOn", "vatOn"),
            edit("src/cart.js", "taxOn", "vatOn", { replace_all: true }),
          ),
          step(bash("node --check src/cart.js && node --check src/tax.js")),
        ],
        "which products cost the most": [
          step(bash("cat data/products.csv")),
          saying("That is long. I'll sort it.", bash("sort -t, -k3 -nr data/products.csv | head -n 5")),
        ],
        "show me rows 700 to 720": [step(read("data/products.csv", { offset: 700, limit: 21 }))],
        "plan and do the tax clean-up": [
          step({ name: "ToolSearch", args: { query: "select:TaskCreate,TaskUpdate", max_results: 5 } }),
          step(todo("Add the Italian rate"), todo("Round to the nearest cent")),
          step(mark("1", "in_progress")),
          step(edit("src/tax.js", "fr: 0.2", "fr: 0.2, it: 0.22")),
          step(mark("1", "completed"), mark("2", "in_progress")),
          step(edit("src/tax.js", "Math.floor", "Math.round")),
          step(bash(`node -e 'import("./src/tax.js").then((m) => console.log(m.vatOn(999, "it")))'`)),
          step(mark("2", "completed")),
        ],
        "check the lint settings": [
          step(read(".eslintrc.json")),
          step(bash("ls -a | grep -i -e lint -e biome || echo none")),
        ],
        "use a comma in prices": [
          step(read("src/format.js")),
          step(
            edit(
              "src/format.js",
              "  return (cents / 100).toFixed(2) +",
              '  return (cents / 100).toFixed(2).replace(".", ",") +',
            ),
          ),
          saying(
            "The file has tabs.",
            edit("src/format.js", "toFixed(2) +", 'toFixed(2).replace(".", ",") +'),
          ),
        ],
        "put it on a branch": [
          step(bash(`cd ${project} && git switch -c tax-clean-up`)),
          step(bash("git add -A && git commit -m 'Clean up the tax'")),
          step(bash("git log --stat -1")),
        ],
      },
    },
    {
      model: "haiku",
      turns: {
        "change the port on Windows": [
          step(read("tools/setup.bat")),
          step(edit("tools/setup.bat", "PORT=3000", "PORT=8080")),
        ],
        "write a changelog": [
          step(bash("git log --format='%h %s'")),
          step(
            write(
              "CHANGELOG.md",
              "# Changelog\n\n## 1.2.0\n\n- First release.  \n- Tax for Germany and France.\n",
            ),
          ),
        ],
        "move format.js into a lib folder": [
          step(bash("mkdir -p src/lib && git mv src/format.js src/lib/")),
          step(bash("grep -rn format.js src test README.md; git status --short")),
        ],
        "turn single-line comments into doc comments": [
          step(read("src/tax.js")),
          step(bash("sed -i 's|^// \\(.*\\)|/** \\1 */|' src/*.js")),
          step(bash("git diff src/tax.js")),
        ],
        "how big is the source": [
          step(bash("cd src && wc -l *.js")),
          step(bash(`cd ${project} && du -sh src data`)),
        ],
        "rewrite the readme": [
          step(read("README.md")),
          step(write("README.md", "# shop\n\nTotals for a basket, with tax.\n\n```sh\nnpm test\n```\n")),
          step(bash("npm test 2>&1 | grep -E '^# (pass|fail)'")),
        ],
      },
    },
  ];
}
