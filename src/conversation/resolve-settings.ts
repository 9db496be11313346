import {
  type CheckedSettings,
  checkSettings,
  DEFAULT_SETTINGS,
  type Settings,
  withProjectSettings,
} from "./settings.ts";

/**
 * The settings in force, from the raw values of a user's file and a project's. Bad values are left out and
 * reported, and a project can only tighten. `defaults` are the host's own.
 */
export function resolveSettings(
  given: { user?: unknown; project?: unknown },
  defaults: Partial<Settings> = {},
): { settings: Settings; problems: { user: string[]; project: string[] } } {
  const user = checkSettings(given.user);
  const project = checkSettings(given.project);
  // `suggestions: false` is how forerun is switched off, so it covers approvals unless they are named too.
  const whole = ({ values }: CheckedSettings): Partial<Settings> =>
    values.suggestions === false ? { approvals: false, ...values } : values;
  const { settings, problems } = withProjectSettings(
    { ...DEFAULT_SETTINGS, ...defaults, ...whole(user) },
    whole(project),
  );
  return { settings, problems: { user: user.problems, project: [...project.problems, ...problems] } };
}
