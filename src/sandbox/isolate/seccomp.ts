/** A system call that gets past the namespaces or the tracer. */
interface Refusal {
  why: string;
  /** Its number on each architecture. */
  x64: number;
  arm64: number;
  /** The call is refused only if this argument has one of these bits, or none of these values, or is zero. */
  when?: { argument: number } & ({ hasBits: number } | { isNot: readonly number[] } | { isZero: true });
}

const CLONE_UNTRACED = 0x0080_0000;
const CLONE_NEWUSER = 0x1000_0000;
const SECCOMP_FILTER_FLAG_NEW_LISTENER = 8;
/** Unix, IPv4, IPv6 and netlink. A network namespace holds these; vsock, for one, reaches the hypervisor. */
const CONFINED_FAMILIES = [1, 2, 10, 16];

/** Each kills the process with SIGSYS, which the strace log shows and no script can swallow. */
const REFUSALS: readonly Refusal[] = [
  {
    why: "socket: a family that is not confined",
    x64: 41,
    arm64: 198,
    when: { argument: 0, isNot: CONFINED_FAMILIES },
  },
  {
    why: "clone: a new user namespace, or a child that the tracer would miss",
    x64: 56,
    arm64: 220,
    when: { argument: 0, hasBits: CLONE_NEWUSER | CLONE_UNTRACED },
  },
  {
    why: "unshare: a new user namespace",
    x64: 272,
    arm64: 97,
    when: { argument: 0, hasBits: CLONE_NEWUSER },
  },
  {
    why: "kill: the process group, which holds the tracer",
    x64: 62,
    arm64: 129,
    when: { argument: 0, isZero: true },
  },
  {
    why: "seccomp: a listener, which outranks the tracer and can let calls pass unseen",
    x64: 317,
    arm64: 277,
    when: { argument: 1, hasBits: SECCOMP_FILTER_FLAG_NEW_LISTENER },
  },
  { why: "syslog: the kernel's log", x64: 103, arm64: 116 },
  { why: "bpf: programs in the kernel", x64: 321, arm64: 280 },
  { why: "perf_event_open: the whole machine's events", x64: 298, arm64: 241 },
  { why: "userfaultfd: changing a path after the tracer has read it", x64: 323, arm64: 282 },
];

/** A filter cannot read clone3's flags. Programs fall back on clone, as they must in Docker. */
const CLONE3 = 435;
/** Calls from here on are newer than the oldest strace that we accept, so they look absent, as on Linux 6.5. */
const FIRST_UNKNOWN_CALL = 452;
const AUDIT_ARCH = { x64: 0xc000_003e, arm64: 0xc000_00b7 };

type Instruction = [code: number, ifTrue: number, ifFalse: number, operand: number];

const EQUALS = 0x15;
const AT_LEAST = 0x35;
const HAS_BITS = 0x45;
/** Offsets in the kernel's `seccomp_data`. Each argument has eight bytes, of which the low four come first. */
const CALL = 0;
const ARCH = 4;
const ARGUMENTS = 16;
const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const ALLOW: Instruction = [0x06, 0, 0, 0x7fff_0000];
const KILL: Instruction = [0x06, 0, 0, 0x8000_0000];
const ENOSYS: Instruction = [0x06, 0, 0, 0x0005_0000 + 38];

/** The filter as classic BPF, for bubblewrap's `--seccomp`. Undefined on an architecture that has no numbers here. */
export function seccompFilter(arch: string = process.arch): Buffer | undefined {
  if (arch !== "x64" && arch !== "arm64") return undefined;
  const program: Instruction[] = [
    // A 32-bit call has other numbers.
    load(ARCH),
    [EQUALS, 1, 0, AUDIT_ARCH[arch]],
    KILL,
    load(CALL),
    [EQUALS, 1, 0, CLONE3],
    [AT_LEAST, 0, 1, FIRST_UNKNOWN_CALL],
    ENOSYS,
    ...REFUSALS.flatMap((refusal): Instruction[] => {
      const verdict = verdictOn(refusal);
      return [[EQUALS, 0, verdict.length, refusal[arch]], ...verdict];
    }),
    ALLOW,
  ];
  const bytes = Buffer.alloc(8 * program.length);
  for (const [at, [code, ifTrue, ifFalse, operand]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * at);
    bytes.set([ifTrue, ifFalse], 8 * at + 2);
    bytes.writeUInt32LE(operand, 8 * at + 4);
  }
  return bytes;
}

/** A jump says how many instructions to skip. */
function verdictOn({ when }: Refusal): Instruction[] {
  if (!when) return [KILL];
  const tests: Instruction[] =
    "isNot" in when
      ? when.isNot.map((value, at) => [EQUALS, when.isNot.length - at, 0, value])
      : ["hasBits" in when ? [HAS_BITS, 0, 1, when.hasBits] : [EQUALS, 0, 1, 0]];
  return [load(ARGUMENTS + 8 * when.argument), ...tests, KILL, ALLOW];
}
