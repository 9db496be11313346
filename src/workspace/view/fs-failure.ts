import { getSystemErrorMap } from "node:util";

/** An ordinary failure that the real tree would give too, in the form that `node:fs` gives it. */
export class FsFailure extends Error {
  readonly code: string;
  readonly errno: number | undefined;
  readonly syscall: string;
  readonly path: string | undefined;

  constructor(code: "ENOENT" | "ENOTDIR" | "EISDIR" | "EEXIST" | "EACCES", syscall: string, path?: string) {
    const [errno, names] = [...getSystemErrorMap()].find(([, [name]]) => name === code) ?? [];
    super(`${code}: ${names?.[1]}, ${syscall}${path === undefined ? "" : ` '${path}'`}`);
    this.code = code;
    this.errno = errno;
    this.syscall = syscall;
    this.path = path;
  }
}
