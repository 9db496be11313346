import type { Stage } from "./stage.ts";
import type { Story } from "./story.ts";
import type { Terminal, TerminalOptions } from "./terminal.ts";

/** What differs between the agents that the demo can play in. */
export interface DemoHost {
  name: string;
  story: Story;
  /** Readies the stage, and gives the command that starts the agent on the story's first prompt. */
  launch(stage: Stage, speculation: boolean): Pick<TerminalOptions, "argv" | "env">;
  suggests(terminal: Terminal, text: string): boolean;
  /** Sends the suggestion, where that takes more than Tab. */
  accept?(terminal: Terminal, text: string): Promise<void>;
  /** The status line, once the speculation has finished or stopped. */
  settled(terminal: Terminal): string | undefined;
  /** What is on the screen while the agent asks about one of a beat's `questions`. */
  question(subject: string): string | RegExp;
}
