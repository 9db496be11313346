/** Paths that tools make and can make again. `ignoredOnly` marks a name that people also give to their own work. */
export const REBUILT: readonly { pattern: RegExp; example: string; ignoredOnly?: true }[] = [
  {
    pattern: /(^|\/)(node_modules|__pycache__|CMakeFiles|[^/]+\.egg-info)\//,
    example: "node_modules/a/index.js",
  },
  {
    pattern:
      /(^|\/)\.([\w-]*cache|venv|tox|nox|hypothesis|turbo|next|nuxt|svelte-kit|vite|gradle|nyc_output|dart_tool)\//,
    example: ".pytest_cache/v/cache/lastfailed",
  },
  {
    pattern: /\.(o|obj|pyc|class|tsbuildinfo|gcda|gcno)$|(^|\/)\.(coverage|DS_Store|\w+cache|ninja_\w+)$/,
    example: "src/main.o",
  },
  {
    pattern:
      /(^|\/)([\w.]+[-_])?(_?build|dist|out|target|bin|obj|coverage|htmlcov|venv|vendor|deps|gen|generated|caches?|te?mp|logs?|_site|test-results)([-_][\w.-]+)?\//,
    example: "cmake-build-debug/app",
    ignoredOnly: true,
  },
  {
    pattern: /\.(a|d|so|dylib|dll|exe|jar|whl|map|log|tmp|pid|out)$/,
    example: "test.log",
    ignoredOnly: true,
  },
];

/** Ignored because they are private, not because they are made: settings, keys and databases. */
export const PRIVATE = /(^|\/)\.env[^/]*$|\.local(\.\w+)?$|\.(pem|key|db|sqlite3?|tfstate|tfvars)$/;

/** The first bytes of a compiled program: ELF, or 64-bit Mach-O. */
export const PROGRAM = /^(7f454c46|cffaedfe)/;
