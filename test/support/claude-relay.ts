// Runs inside a network namespace: passes a loopback port on to a Unix socket, for as long as a program runs.
import { spawn } from "node:child_process";
import { connect, createServer } from "node:net";

const [port, socket = "", program = "", ...args] = process.argv.slice(2);

createServer({ noDelay: true }, (near) => {
  const far = connect(socket);
  near.on("error", () => far.destroy());
  far.on("error", () => near.destroy());
  near.pipe(far).pipe(near);
}).listen(Number(port), "127.0.0.1", () => {
  const child = spawn(program, args, { stdio: "inherit" });
  for (const signal of ["SIGTERM", "SIGHUP"] as const) process.on(signal, () => child.kill(signal));
  child.on("exit", (code) => process.exit(code ?? 1));
});
