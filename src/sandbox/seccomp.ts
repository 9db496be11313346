/** Holds if an argument's low 32 bits, or those of them in `mask`, have one of these values, or none of them. */
type Condition = { argument: number; mask?: number } & (
  | { is: readonly number[] }
  | { isNot: readonly number[] }
);

/** What becomes of a system call. Of a filter's rules, the first whose conditions all hold decides. */
export interface Rule {
  /** Its numbers on x86-64 and on arm64, which lacks the older calls. */
  call: readonly [name: string, x64: number, arm64?: number];
  when?: readonly Condition[];
  /** By default the process is killed with SIGSYS, which the strace log shows and no script can swallow. */
  verdict?: number;
}

/** The call is not made, and fails with this error. With 0 it seems to succeed. */
export const failsWith = (errno: number): number => 0x0005_0000 + errno;
export const ABSENT = failsWith(38);
/** The call waits for the process that listens to the filter. */
export const SUPERVISED = 0x7fc0_0000;
const KILL = 0x8000_0000;
const ALLOW = 0x7fff_0000;

export const hasBits = (argument: number, mask: number): Condition => ({ argument, mask, isNot: [0] });

const CLONE_UNTRACED = 0x0080_0000;
const CLONE_NEWUSER = 0x1000_0000;
export const NEW_LISTENER = 8;
export const FAMILY = { unix: 1, inet: 2, inet6: 10, netlink: 16 };

/** The calls that would get past either sandbox, or past the tracer. */
export const REFUSALS: readonly Rule[] = [
  // Other families are not confined: vsock, for one, reaches the hypervisor.
  { call: ["socket", 41, 198], when: [{ argument: 0, isNot: Object.values(FAMILY) }] },
  { call: ["clone", 56, 220], when: [hasBits(0, CLONE_NEWUSER | CLONE_UNTRACED)] },
  { call: ["unshare", 272, 97], when: [hasBits(0, CLONE_NEWUSER)] },
  // A filter cannot read its flags. Programs fall back on clone, as they must in Docker.
  { call: ["clone3", 435, 435], verdict: ABSENT },
  // The process group holds the tracer.
  { call: ["kill", 62, 129], when: [{ argument: 0, is: [0] }] },
  // A listener outranks the tracer, and can let calls pass unseen.
  { call: ["seccomp", 317, 277], when: [hasBits(1, NEW_LISTENER)] },
  // These show the whole machine's events.
  { call: ["syslog", 103, 116] },
  { call: ["bpf", 321, 280] },
  { call: ["perf_event_open", 298, 241] },
  // It could change a path after the tracer has read it.
  { call: ["userfaultfd", 323, 282] },
];

/** Calls from here on are newer than the oldest strace that we accept, so they look absent, as on Linux 6.5. */
const FIRST_UNKNOWN_CALL = 452;
const AUDIT_ARCH = { x64: 0xc000_003e, arm64: 0xc000_00b7 };

/** A jump says how many instructions to skip. */
type Instruction = [code: number, ifTrue: number, ifFalse: number, operand: number];

const EQUALS = 0x15;
const AT_LEAST = 0x35;
const AND = 0x54;
/** Offsets in the kernel's `seccomp_data`. Each argument has eight bytes, of which the low four come first. */
const CALL = 0;
const ARCH = 4;
const ARGUMENTS = 16;
const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const give = (verdict: number): Instruction => [0x06, 0, 0, verdict];

export function numberOf([, x64, arm64]: Rule["call"]): number | undefined {
  return process.arch === "x64" ? x64 : arm64;
}

/** The rules as classic BPF. Undefined on an architecture that has no numbers here. */
export function seccompFilter(rules: readonly Rule[]): Buffer | undefined {
  const { arch } = process;
  if (arch !== "x64" && arch !== "arm64") return undefined;
  const program: Instruction[] = [
    // A 32-bit call has other numbers.
    load(ARCH),
    [EQUALS, 1, 0, AUDIT_ARCH[arch]],
    give(KILL),
    load(CALL),
    [AT_LEAST, 0, 1, FIRST_UNKNOWN_CALL],
    give(ABSENT),
    ...rules.flatMap(instructionsOf),
    give(ALLOW),
  ];
  const bytes = Buffer.alloc(8 * program.length);
  for (const [at, [code, ifTrue, ifFalse, operand]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * at);
    bytes.set([ifTrue, ifFalse], 8 * at + 2);
    bytes.writeUInt32LE(operand, 8 * at + 4);
  }
  return bytes;
}

/** Built from the end, since a condition that fails skips all that follows it. */
function instructionsOf({ call, when = [], verdict = KILL }: Rule): Instruction[] {
  const number = numberOf(call);
  if (number === undefined) return [];
  let rest = [give(verdict)];
  for (const condition of when.toReversed()) {
    const values = "is" in condition ? condition.is : condition.isNot;
    const tests = values.map((value, at): Instruction => {
      const later = values.length - 1 - at;
      if ("is" in condition) return [EQUALS, later, later === 0 ? rest.length : 0, value];
      return [EQUALS, later + rest.length, 0, value];
    });
    const masked: Instruction = [AND, 0, 0, condition.mask ?? 0xffff_ffff];
    rest = [load(ARGUMENTS + 8 * condition.argument), masked, ...tests, ...rest];
  }
  return [load(CALL), [EQUALS, 0, rest.length, number], ...rest];
}
