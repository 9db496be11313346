import { existsSync, lstatSync } from "node:fs";
import { dirname, join } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { realNode } from "../../base/files/node.ts";
import { accessesOf, overwrites } from "../strace/accesses.ts";
import { addressOf } from "../strace/network.ts";
import { CLONE_CALLS, programOf } from "../strace/processes.ts";
import { hasFileMonitor } from "../visible/git-settings.ts";
import { NAME_CACHES } from "../visible/name-caches.ts";
import { MARKER } from "../visible/own-settings.ts";
import { JVM_COUNTERS } from "../visible/places.ts";
import {
  changesAttribute,
  deviceOf,
  gitCommand,
  hidesItsFiles,
  isCacheRefused,
  linksOnPurpose,
  mayFail,
} from "./calls.ts";
import { killsOutright, signalToBusyProcess } from "./kills.ts";
import type { Signal } from "./signal.ts";
import { namesTimeoutError, reportsTimeout, SHORTEST_TIMEOUT_MS } from "./timeouts.ts";

const EDITORS =
  /^(vi|vim(\.\w+)?|nvim|nano|pico|emacs(client)?|editor|sensible-editor|code|cursor|subl|hx|micro|zed)$/;
const SIGNERS = /^(gpg2?|gpgsm|ssh-keygen|gitsign|op-ssh-sign)$/;
const SENDING_CALLS = new Set(["connect", "sendto", "sendmsg", "sendmmsg"]);

export const SIGNALS: readonly Signal[] = [
  {
    cause: "pushes",
    example: "git push origin HEAD",
    exec: ({ program, args, process }, { project, sight }) =>
      gitCommand(program, args) === "push" &&
      isInside(project.workTree, sight.real(process.folder.cwd) ?? ""),
  },
  {
    cause: "needs-socket",
    example: "git config core.fsmonitor",
    exec: ({ program, args }, { project }) =>
      gitCommand(program, args) === "config" &&
      args.some((arg) => /^(-l|(--)?list|--get-regexp)$|fsmonitor/i.test(arg)) &&
      hasFileMonitor(project) &&
      "git's fsmonitor",
  },
  {
    cause: "signs",
    example: "git commit -S --allow-empty -m signed",
    exec: ({ program, args, process }) =>
      process.parent === "git" && SIGNERS.test(program) && args.some((arg) => /^(-bsau|sign)$/.test(arg)),
  },
  {
    cause: "waits-for-editor",
    example: "GIT_EDITOR=$TOOLS/nano git commit --allow-empty",
    exec: ({ program }) => EDITORS.test(program) && program,
  },
  {
    cause: "real-path",
    inClone: true,
    example: "cat absolute; true",
    path: ({ path, isMoved, jumped }, _, { sight: { copy } }) => copy?.holds(path) && (!isMoved || jumped),
  },
  {
    // To remove or overwrite a file, a command does not need its content.
    cause: "closed-path",
    inClone: true,
    example: "cat .env; true",
    path: ({ path, before, uses }, { call }, { sight: { copy } }) => {
      const needsContent = uses.some((use) => use === "read" || use === "alter" || use === "list");
      if (!copy || before?.kind === "special" || (needsContent && call.flags.includes("O_TRUNC")))
        return false;
      return (needsContent || call.error === "ENOENT") && copy.closes(path);
    },
  },
  {
    // The clone's project has no neighbours, and its temporary folder starts empty.
    cause: "outside-read",
    inClone: true,
    example: "cat ../package.json; true",
    path: ({ path, before, uses, isMoved, jumped }, { call }, { sight: { copy } }) => {
      if (!copy) return false;
      // The kernel itself opens a script's interpreter, which may be hidden.
      if (call.error === "EACCES" && before?.kind === "file" && call.name.startsWith("execve"))
        return (before.mode & 0o111) !== 0;
      if (copy.holds(path) || !isMoved || jumped || !before || before.kind === "absent") return false;
      return call.error === "ENOENT" || (before.kind !== "dir" && !uses.includes("create"));
    },
  },
  {
    cause: "git-lock",
    example: "git branch locked",
    path: ({ path, before }, { call }, { project }) =>
      call.error === "EEXIST" && before !== undefined && path.endsWith(".lock") && project.inGit(path),
  },
  {
    cause: "repacks",
    example: "git repack -adq",
    left: ({ path, before, after }, { project }) =>
      after === "absent" &&
      before.kind === "file" &&
      project.gitFolders.some((folder) => isInside(join(folder, "objects"), path)),
  },
  {
    // fcntl is called too often to trace, so an open counts as a lock: an exclusive lock, if for writing.
    cause: "lock-outside",
    example: "flock -n held.db true; true",
    path: ({ path, before, uses }, { call }, { locks, project }) => {
      if (!before || project.drops(path) || call.flags.includes("LOCK_UN")) return false;
      if (call.name !== "flock") {
        const opens = call.opened !== undefined && before.kind === "file";
        return opens && locks.block(before.stats.ino, "fcntl", uses.includes("alter"));
      }
      const real = lstatSync(path, { bigint: true, throwIfNoEntry: false });
      return real && locks.block(real.ino, "flock", call.flags.includes("LOCK_EX"));
    },
  },
  {
    cause: "out-of-room",
    example: "fallocate -l 1E big; true",
    call: ({ call: { name, error = "" } }) =>
      (/^(ENOSPC|EDQUOT|EFBIG|ENOMEM|ENFILE)$/.test(error) ||
        (error === "EAGAIN" && CLONE_CALLS.includes(name))) &&
      error,
  },
  {
    cause: "needs-network",
    example: `node -e 'net.createServer().on("error", () => {}).listen(0, "192.0.2.1")'`,
    call: ({ call }) => {
      if (!SENDING_CALLS.has(call.name) && call.name !== "bind") return false;
      const address = addressOf(call);
      if (!address) return /sa_family=AF_(?!UNIX|NETLINK|UNSPEC)/.test(call.flags);
      return address.loopback ? address.port === 53 && "DNS" : address.host;
    },
  },
  {
    // A port that nobody holds yet may be the command's own server, still starting.
    cause: "needs-server",
    example: "(echo > /dev/tcp/127.0.0.1/$PORT) 2>/dev/null; true",
    call: ({ call }, { ports }) => {
      const port = SENDING_CALLS.has(call.name) && addressOf(call)?.port;
      return !!port && !ports.bound.has(port) && ports.busyOnHost(port) && `port ${port}`;
    },
    end: ({ ports: { unanswered } }) => unanswered !== undefined && `port ${unanswered}`,
  },
  {
    cause: "port-in-use",
    example: `node -e 'net.createServer().listen(process.env.PORT, "127.0.0.1").unref()'`,
    call: ({ call }, { ports }) => {
      const port = call.name === "bind" && addressOf(call)?.port;
      return !!port && ports.busyOnHost(port) && String(port);
    },
  },
  {
    cause: "needs-socket",
    example: `node -e 'net.connect(process.env.SOCKET).on("error", () => {})'`,
    // A socket with a path is judged by what lies there: the command's own refuses too, until it listens.
    call: ({ call: { name, flags, error, strings } }) =>
      SENDING_CALLS.has(name) &&
      flags.includes(name === "connect" ? "sun_path=@" : "sun_path=") &&
      error === (name === "connect" ? "ECONNREFUSED" : "ENOENT") &&
      (strings[0]?.text || true),
    path: ({ path, before, uses }) =>
      before?.kind === "special" &&
      !NAME_CACHES.test(path) &&
      uses.some((use) => use === "connect" || use === "read" || use === "alter"),
  },
  {
    cause: "needs-processes",
    example: "kill -0 $HOST_PID 2>/dev/null; true",
    call: ({ call, process }, { processes, project, sight }) => {
      if (call.name !== "kill" && call.name !== "pidfd_open") return false;
      const pid = Math.abs(Number.parseInt(call.flags, 10));
      // In a clone, a process cannot start a group of its own. zsh only asks after one, at the end of each job.
      if (processes.innerPids.has(pid)) return sight.copy !== undefined && /^-\d+, SIG/.test(call.flags);
      // A starting JVM probes other JVMs' pids, only to remove the counter files of those that ended.
      const tidies = /^java[a-z]*$|^jar$/.test(programOf(process)) && call.flags.endsWith(", 0");
      return !(tidies && existsSync(`${project.places.pathOf(JVM_COUNTERS)}/${pid}`));
    },
    path: ({ path, uses }, { call }, { processes, sight }) => {
      if (path === "/proc") return uses.includes("list");
      const pid = (call.error === "ENOENT" || sight.copy) && /^\/proc\/(\d+)/.exec(path)?.[1];
      return !!pid && !processes.innerPids.has(Number(pid));
    },
  },
  {
    cause: "needs-network-state",
    example: "cat /proc/net/tcp",
    exec: ({ program }) => /^(ip|ss|ifconfig|netstat)$/.test(program) && program,
    path: ({ path }) => /^\/proc\/(self\/)?net\/(tcp|udp|unix|route|dev)/.test(path),
  },
  {
    // Yarn 1 says this where the sandbox could not be given the machine's families of address.
    cause: "needs-network-state",
    example: `echo "You don't appear to have an internet connection."`,
    printed: ({ output }) => output.includes("You don't appear to have an internet connection"),
  },
  {
    cause: "hidden-path",
    example: `echo ${MARKER}`,
    printed: ({ output }) => output.includes(MARKER) && "a login",
  },
  {
    cause: "hidden-path",
    example: "ls /run",
    path: (touch, { call, process }, { sight, project, overwritten }) => {
      const { path, before, uses } = touch;
      if (NAME_CACHES.test(path)) return false;
      const isOpened = before?.kind === "file" && uses.includes("read") && !project.holds(path);
      if (isOpened && project.ownSettings.areAnothers(path, process.programs)) return true;
      if (uses.includes("list")) return (before && sight.hidesPartOf(path)) || path === "/dev";
      // Neither sandbox can leave out a part of /proc, and these two tell of more than the command's processes.
      if (/^\/proc\/(cmdline|keys)$/.test(path)) return uses.includes("read");
      // The sandbox has terminals of its own, and refuses to create a name among them.
      const isRefused = call.error === "EACCES" && (sight.copy !== undefined || path.startsWith("/dev/pts/"));
      const missing = call.error === "ENOENT" || isRefused;
      if (/^\/dev\/(?!shm|fd|std)/.test(path)) return missing && existsSync(path);
      if (!before || !sight.hides(path) || sight.skeletons?.covers(path) || project.drops(path)) return false;
      if (!sight.copy && (overwrites(touch, call) || overwritten.has(path))) return false;
      return (
        before.kind !== "absent" ||
        (call.error === "ENOENT" && uses.includes("create") && existsSync(dirname(path)))
      );
    },
  },
  {
    // A rename between two sandbox mounts fails with EXDEV. That is harmless for `mv` and `go`, which then
    // copy, and between two real disks, where it fails live too.
    cause: "cannot-move",
    example: "git mv src lib",
    path: (_, event) =>
      event.call.error === "EXDEV" &&
      !/^(mv|go)$/.test(programOf(event.process)) &&
      new Set(accessesOf(event).map(({ given }) => deviceOf(dirname(given)))).size < 2,
  },
  {
    // Where no symlinks loop, ELOOP is an overlay refusing to show one of its own layers.
    cause: "cannot-write",
    example: "touch /usr/forerun-example 2>/dev/null; true",
    path: (touch, event, state) =>
      event.call.error === "ELOOP"
        ? touch.follow && !touch.loops
        : /^(EROFS|EOVERFLOW|EBUSY|ESTALE)$/.test(event.call.error ?? "") && !mayFail(touch, event, state),
  },
  {
    // Landlock answers as if the user lacked the right.
    cause: "writes-outside",
    inClone: true,
    example: "mkdir ~/made; true",
    path: (touch, event, state) =>
      state.sight.copy?.holds(touch.path) === false &&
      event.call.error === "EACCES" &&
      !mayFail(touch, event, state),
  },
  {
    cause: "writes-outside",
    inClone: true,
    ifFails: "the process or the command",
    example: "touch ~/.cache/go-build/entry | cat",
    path: isCacheRefused,
  },
  {
    // The sandbox knows one user, and root has no power there over the files of others.
    cause: "other-user",
    example: "chown 12345 README.md 2>/dev/null; true",
    exec: ({ program }, { project }) => program === "git" && !project.isOwn,
    call: ({ call: { name, error = "ENOENT" } }) =>
      /^(set[ug]id|setgroups|[fl]?chown(at)?)$/.test(name)
        ? error !== "ENOENT"
        : name === "bind" && error === "EACCES",
    path: (touch, event, state) => {
      const { before } = touch;
      const { call } = event;
      const root = process.getuid?.() === 0;
      const executes = call.name.startsWith("execve") || call.flags.includes("X_OK");
      if (call.name.startsWith("execve") && before?.kind === "file" && before.mode & 0o6000) return !root;
      if (!root || !/^(EACCES|EPERM)$/.test(call.error ?? "") || mayFail(touch, event, state)) return false;
      return before !== undefined && !(executes && before.kind === "file" && !(before.mode & 0o111));
    },
  },
  {
    cause: "needs-privilege",
    example: "unshare --user true",
    call: ({ call }) =>
      /^(ptrace|setns|mount|chroot|pivot_root|add_key|request_key|keyctl)$/.test(call.name) ||
      (/^(unshare|clone)/.test(call.name) && call.flags.includes("CLONE_NEW")) ||
      hidesItsFiles(call),
    end: ({ processes: { refused } }) => refused !== undefined && (refused || true),
  },
  {
    cause: "own-timeout",
    example: "timeout 0.05 sleep 30",
    call: (event, { processes }) =>
      (event.call.name === "kill" && programOf(event.process) === "timeout") ||
      killsOutright(event, processes),
    printed: ({ output, elapsedMs, hasFailed }) =>
      (elapsedMs > SHORTEST_TIMEOUT_MS && reportsTimeout(output)) || (hasFailed && namesTimeoutError(output)),
  },
  {
    // The child may have outlasted its parent's patience only because tracing slowed it.
    cause: "own-timeout",
    ifFails: "the process or the command",
    example: `node -e 'child_process.execSync("exec sleep 600", { timeout: 50 })' 2>&1 | cat`,
    call: (event, { processes }) => signalToBusyProcess(event, processes) !== undefined,
  },
  {
    // git's alarm only redraws its progress.
    cause: "own-timeout",
    ifFails: "the process or the command",
    example: "perl -e 'alarm 1; sleep 600'; true",
    call: ({ call, process }) => call.name === "alarm" && !programOf(process).startsWith("git"),
  },
  {
    cause: "writes-hard-link",
    example: "echo more >> linked.txt",
    path: ({ path, before, uses }, { call }) =>
      !call.error &&
      uses.includes("alter") &&
      before?.kind === "file" &&
      before.source === path &&
      before.stats.nlink > 1n,
  },
  {
    // Later steps would see two separate files. That suits only the tools that link to save a copy.
    cause: "makes-hard-link",
    example: "ln README.md again.md",
    path: ({ path, before, uses }, event, { project }) =>
      linksOnPurpose(event) && uses.includes("read") && before !== undefined && project.keeps(path),
  },
  {
    // To link a new file and remove its first name is a way to make a lock, or a semaphore for Python.
    cause: "makes-hard-link",
    example: "touch new; ln new again",
    left: ({ isLinked }) => isLinked === true,
  },
  {
    // A link copies the file up, which gives it another inode. A local `git clone` checks for that.
    // Rust's tools link their outputs and never look, and their failures are the user's own.
    cause: "makes-hard-link",
    ifFails: "the process",
    example: "git clone -q . copy; true",
    path: ({ before, uses }, { call, process }) =>
      call.name.startsWith("link") &&
      uses.includes("read") &&
      before?.kind === "file" &&
      !/^(cargo|rustc|clippy-driver)$/.test(programOf(process)),
  },
  {
    // Applied as a copy and a removal, the move would leave shells and watchers in a deleted folder.
    cause: "moves-folder",
    example: "mv src lib",
    path: ({ path, before, uses }, { call }) =>
      call.error === "EXDEV" &&
      uses.includes("read") &&
      before?.kind === "dir" &&
      realNode(path).kind === "dir",
  },
  {
    cause: "sets-attributes",
    example: "setfattr -n user.tag -v 1 README.md",
    path: ({ path }, { call }, { project }) => changesAttribute(call, 1) && project.keeps(path),
    call: ({ call }, { project }) =>
      call.name.startsWith("f") &&
      changesAttribute(call, 0) &&
      project.keeps(call.descriptor ?? "") &&
      call.descriptor,
  },
  {
    cause: "name-not-utf8",
    example: "touch $'caf\\xe9'",
    // In a folder that the command made, there is nothing to observe under such a name.
    path: ({ given, path, before }) => before && (given + path).includes("\uFFFD"),
    call: ({ call }) => call.name.startsWith("symlink") && call.strings[0]?.text.includes("\uFFFD"),
    left: ({ path }) => path.includes("\uFFFD"),
  },
  {
    cause: "killed-by-signal",
    example: "kill -TERM $$",
    end: ({ processes: { ending } }) => ending?.kind === "killed" && ending.signal,
  },
  {
    cause: "killed-by-system",
    example: "(ulimit -t 1; while :; do :; done); true",
    end: ({ processes }) => processes.killedFromOutside,
  },
  {
    cause: "left-process",
    example: "sleep 600 > /dev/null 2>&1 &",
    end: ({ processes: { running } }) => running.length > 0 && (running[0] || true),
  },
  {
    cause: "writes-outside",
    example: "echo note > ~/notes.txt",
    // The command may yet remove a file that it made, so that waits for `left`. Harm to an old file is final.
    path: ({ path, before, uses }, { call }, { project }) =>
      !call.error &&
      before?.kind === "file" &&
      (uses.includes("remove") || /O_TRUNC|O_APPEND/.test(call.flags)) &&
      !project.keeps(path) &&
      !project.drops(path),
    left: ({ path }, { project }) => !project.keeps(path) && !project.drops(path),
  },
  {
    cause: "left-socket",
    example: "mkfifo queue",
    left: ({ path, before, after }, { project }) =>
      project.keeps(path) && (after === "special" || before.kind === "special"),
  },
  {
    // A lock does not reach through the overlay, and its holder would keep the file that applying replaces.
    cause: "file-in-use",
    example: "echo row >> held.db",
    left: ({ locked }) => locked,
  },
];
