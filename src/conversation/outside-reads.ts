import { statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import { isInside } from "../base/files/inside.ts";
import { realPath, realPathOf } from "../base/files/real-path.ts";
import { type Host, PATH_ARGS, type ToolCall } from "../base/host.ts";
import { ReadFolders } from "../policy/read-folders.ts";
import { kindOfCall } from "../policy/verdict.ts";

type Rules = Pick<Host<unknown>, "tools" | "mayAsk">;

/** Learns from the host's own reads and searches which folders outside the project may be read ahead. */
export class OutsideReads {
  readonly folders = new ReadFolders(realPath(homedir()));
  readonly #host: Rules;
  readonly #root: string;

  constructor(host: Rules, root: string) {
    this.#host = host;
    this.#root = root;
  }

  /** The host executes a call, after a question or without one. */
  executed(call: ToolCall, { wasAsked }: { wasAsked: boolean }): void {
    for (const { folder, isFolder } of this.#placesOf(call)) {
      // Where the host's veto foresees every question, one that was asked here says nothing of the next read.
      const mayAsk = this.#host.mayAsk?.(call);
      if (mayAsk === false || (mayAsk && !wasAsked))
        this.folders.add(folder, { withSubfolders: isFolder && /grep/i.test(call.name) });
      else this.folders.delete(folder);
    }
  }

  refused(call: ToolCall): void {
    for (const { folder } of this.#placesOf(call)) this.folders.delete(folder);
  }

  /** Where a read or a search goes outside the project. `isFolder` is false if it names a file in that folder. */
  #placesOf(call: ToolCall): { folder: string; isFolder: boolean }[] {
    const tool = this.#host.tools[call.name];
    const kind = kindOfCall(call, tool);
    if (kind !== "read" && kind !== "search") return [];
    return (tool?.pathArgs ?? PATH_ARGS).flatMap((key) => {
      const given = call.args[key];
      const path =
        typeof given === "string" && realPathOf(resolve(this.#root, given.replace(/^~(?=\/|$)/, homedir)));
      if (!path || isInside(this.#root, path)) return [];
      const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory() === true;
      return { folder: isFolder ? path : dirname(path), isFolder };
    });
  }
}
