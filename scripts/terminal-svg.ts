import type { IBufferCell, Terminal } from "@xterm/headless";

export interface Frame {
  atMs: number;
  /** SVG for each row of the screen. */
  rows: string[];
  /** A key that the viewer should see being pressed. */
  key?: string;
}

const CELL = { width: 8.4, height: 18 };
const MARGIN = 14;
const TITLE_BAR = 30;
const [FOREGROUND, BACKGROUND] = ["#d8dee9", "#16181d"];
const PALETTE = [
  ...["#2b303b", "#e06c75", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", "#d8dee9"],
  ...["#7f848e", "#f08a92", "#b5e08f", "#f2d59a", "#8cc6f5", "#d9a0e8", "#7fd1dc", "#ffffff"],
];

const xml = (text: string): string => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const px = (cells: number): number => Number((cells * CELL.width).toFixed(1));

/** pi derives its theme from the colours that the terminal reports, and a headless one reports none. */
export function reportColours(emulator: Terminal): void {
  const answer = (query: string, colour = FOREGROUND): boolean => {
    const channels = colour.match(/\w\w/g)?.map((channel) => channel.repeat(2));
    emulator.input(`\x1b]${query};rgb:${channels?.join("/")}\x07`, false);
    return true;
  };
  emulator.parser.registerOscHandler(10, () => answer("10", FOREGROUND));
  emulator.parser.registerOscHandler(11, () => answer("11", BACKGROUND));
  emulator.parser.registerOscHandler(4, (data) => {
    const index = Number.parseInt(data, 10);
    return answer(`4;${index}`, PALETTE[index]);
  });
}

function styleOf(cell: IBufferCell): { text: string; background?: string } {
  const colour = (value: number, rgb: boolean): string | undefined =>
    rgb ? `#${value.toString(16).padStart(6, "0")}` : PALETTE[value];
  const front = colour(cell.getFgColor(), cell.isFgRGB()) ?? FOREGROUND;
  const back = colour(cell.getBgColor(), cell.isBgRGB());
  const [fill, background] = cell.isInverse() ? [back ?? BACKGROUND, front] : [front, back];
  const text = `fill="${fill}"${cell.isBold() ? ' font-weight="bold"' : ""}${cell.isDim() ? ' opacity=".55"' : ""}`;
  return { text, background };
}

export function drawRows({ buffer: { active }, rows, cols }: Terminal): string[] {
  return Array.from({ length: rows }, (_, y) => {
    const runs: { x: number; characters: string; text: string; background?: string }[] = [];
    for (let x = 0; x < cols; x++) {
      const cell = active.getLine(active.baseY + y)?.getCell(x);
      if (!cell) continue;
      const [style, last, character] = [styleOf(cell), runs.at(-1), cell.getChars() || " "];
      if (last?.text === style.text && last.background === style.background) last.characters += character;
      else runs.push({ x, characters: character, ...style });
    }
    return runs
      .map(({ x, characters, text, background }) => {
        const box = `x="${px(x)}" width="${px(characters.length)}" height="${CELL.height + 0.5}"`;
        const shown = characters.trimEnd();
        // textLength keeps the columns straight in whatever font the viewer has.
        const words = `<text x="${px(x)}" y="13" textLength="${px(shown.length)}" ${text}>${xml(shown)}</text>`;
        return (background ? `<rect ${box} fill="${background}"/>` : "") + (shown ? words : "");
      })
      .join("");
  });
}

/** The frames lie side by side on a strip that CSS moves past a window, since an SVG image runs no script. */
export function animate(
  all: Frame[],
  { columns, rows, title }: { columns: number; rows: number; title: string },
) {
  const look = (frame?: Frame): string => JSON.stringify([frame?.rows, frame?.key]);
  const frames = all.filter((frame, index) => look(frame) !== look(all[index - 1]));
  const totalMs = Math.round(all.at(-1)?.atMs ?? 0);
  const distinctRows = [...new Set(frames.flatMap((frame) => frame.rows))].filter(Boolean);
  const [width, height] = [Math.ceil(px(columns)) + 2 * MARGIN, rows * CELL.height + TITLE_BAR + MARGIN];

  const keyCap = (key: string): string =>
    `<rect x="${px(columns) - 70}" y="-24" width="70" height="20" rx="4" fill="${PALETTE[3]}"/>` +
    `<text x="${px(columns) - 35}" y="-9" text-anchor="middle" font-weight="bold">${xml(key)}</text>`;
  const strip = frames.map((frame, index) => {
    const uses = frame.rows.map(
      (row, y) => row && `<use href="#r${distinctRows.indexOf(row)}" y="${y * CELL.height}"/>`,
    );
    const content = uses.join("") + (frame.key ? keyCap(frame.key) : "");
    return `<g transform="translate(${index * width + MARGIN} ${TITLE_BAR})">${content}</g>`;
  });
  const moves = frames.map(
    ({ atMs }, index) => `${((atMs / totalMs) * 100).toFixed(2)}%{transform:translateX(${-index * width}px)}`,
  );
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">
<title>${xml(title)}</title>
<style>
text{font-family:ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace;font-size:14px;white-space:pre}
#strip{animation:play ${totalMs}ms step-end infinite}
@keyframes play{${moves.join("")}}
</style>
<defs>
${distinctRows.map((row, index) => `<g id="r${index}" xml:space="preserve">${row}</g>`).join("\n")}
</defs>
<rect width="${width}" height="${height}" rx="8" fill="${BACKGROUND}"/>
<text x="${width / 2}" y="20" text-anchor="middle" fill="${PALETTE[8]}">${xml(title)}</text>
<svg width="${width}" height="${height}"><g id="strip">
${strip.join("\n")}
</g></svg>
</svg>
`;
}
