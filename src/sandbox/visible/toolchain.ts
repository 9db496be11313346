/**
 * What a command can see outside the project. Each place covers all that it holds, and a final `*` stands for the
 * rest of a name.
 */
export const TOOLCHAIN: readonly { holds: string; at: string }[] = [
  {
    holds: "the system's programs and libraries",
    at: `/usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /snap /opt/homebrew /home/linuxbrew/.linuxbrew
      /var/cache/fontconfig /var/lib/ca-certificates`,
  },
  {
    holds: "what the C library and shells read",
    at: `/etc/ld.so.* /etc/ld-musl-* /etc/alternatives /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts
      /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols /etc/localtime /etc/timezone
      /etc/locale.* /etc/terminfo /etc/inputrc /etc/shells /etc/mtab /etc/selinux/config /etc/zshenv /etc/zsh/zshenv
      /etc/xattr.conf /etc/hostname /etc/machine-id /etc/profile /etc/profile.d /etc/bash.bashrc`,
  },
  {
    holds: "which system this is",
    at: `/etc/os-release /etc/lsb-release /etc/debian_version /etc/redhat-release /etc/alpine-release /.dockerenv
      /run/.containerenv`,
  },
  {
    holds: "public certificates, and the settings of TLS libraries",
    at: `/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf
      /etc/pki/ca-trust /etc/ca-certificates /etc/crypto-policies /etc/gnutls`,
  },
  {
    holds: "the settings that come with a language or library",
    at: `/etc/python* /etc/perl /etc/java* /etc/maven/m2.conf /etc/maven/logging /etc/php /etc/fonts /etc/mime.types
      /etc/magic`,
  },
  {
    holds: "the kernel's account of the hardware and of its limits",
    at: "/sys",
  },
  { holds: "the sandbox's own devices and processes", at: "/dev /proc" },
  {
    holds: "git's settings",
    at: `/etc/gitconfig /etc/gitattributes $HOME/.gitconfig $HOME/.gitignore $HOME/.gitignore_global
      $HOME/.gitattributes $HOME/.gitmessage $XDG_CONFIG_HOME/git/config $XDG_CONFIG_HOME/git/ignore
      $XDG_CONFIG_HOME/git/attributes $GIT_CONFIG_GLOBAL $GIT_CONFIG_SYSTEM`,
  },
  {
    holds: "the settings of search tools and linters",
    at: `$RIPGREP_CONFIG_PATH $XDG_CONFIG_HOME/fd/ignore $XDG_CONFIG_HOME/ruff $XDG_CONFIG_HOME/black
      $XDG_CONFIG_HOME/mypy $XDG_CONFIG_HOME/rustfmt $XDG_CACHE_HOME/pylint $XDG_CACHE_HOME/staticcheck
      $XDG_CACHE_HOME/fontconfig $XDG_CACHE_HOME/matplotlib`,
  },
  {
    holds: "version managers",
    at: `$HOME/.asdf $ASDF_DATA_DIR $XDG_DATA_HOME/mise $XDG_CACHE_HOME/mise $XDG_STATE_HOME/mise $HOME/.sdkman
      $HOME/.rbenv $HOME/.rvm $HOME/.gem/ruby $HOME/.local/lib $CONDA_PREFIX $HOME/.nodenv $HOME/.goenv
      $HOME/.jenv $XDG_STATE_HOME/fnm_multishells $XDG_RUNTIME_DIR/fnm_multishells $HOME/.conda/environments.txt`,
  },
  {
    holds: "JavaScript's tools",
    at: `$HOME/.nvm $NVM_DIR $HOME/.volta $HOME/.fnm $XDG_DATA_HOME/fnm $npm_config_cache
      $HOME/.yarn $XDG_CACHE_HOME/yarn $XDG_DATA_HOME/pnpm $XDG_CACHE_HOME/pnpm $XDG_STATE_HOME/pnpm
      $PNPM_HOME $BUN_INSTALL $XDG_CACHE_HOME/deno $XDG_CACHE_HOME/node $XDG_CACHE_HOME/node-gyp
      $XDG_DATA_HOME/vitest $XDG_CACHE_HOME/typescript $XDG_CACHE_HOME/biome $XDG_CACHE_HOME/ms-playwright $HOME/.nx /tmp/.nx $NODE_EXTRA_CA_CERTS
      $TEMPORARY/node-compile-cache $TEMPORARY/v8-compile-cache* $TEMPORARY/jest* $TEMPORARY/tsx-*`,
  },
  {
    holds: "Python's tools",
    at: `$HOME/.pyenv $PYENV_ROOT $VIRTUAL_ENV $XDG_DATA_HOME/uv/python $XDG_DATA_HOME/uv/tools $XDG_CACHE_HOME/uv
      $UV_CACHE_DIR $XDG_CACHE_HOME/pip $XDG_DATA_HOME/pipx $XDG_CACHE_HOME/pypoetry $XDG_DATA_HOME/virtualenvs
      $XDG_CACHE_HOME/black $XDG_CACHE_HOME/pre-commit $PRE_COMMIT_HOME $TEMPORARY/pytest-of-$USER $TEMPORARY/uv-*`,
  },
  {
    holds: "Rust's tools",
    at: "$HOME/.rustup $RUSTUP_HOME $CARGO_HOME $CARGO_TARGET_DIR $XDG_CACHE_HOME/sccache",
  },
  {
    holds: "Go's tools",
    at: `$GOROOT $GOPATH/pkg $GOPATH/bin $GOMODCACHE $GOCACHE $XDG_CACHE_HOME/go-build $XDG_CONFIG_HOME/go
      $XDG_CACHE_HOME/golangci-lint`,
  },
  {
    holds: "Java's tools",
    at: `$JAVA_HOME $HOME/.m2/repository $HOME/.m2/wrapper $GRADLE_USER_HOME /tmp/hsperfdata_$USER`,
  },
  { holds: "the grep, find and rg of Claude Code's shell", at: "$CLAUDE_CODE_EXECPATH" },
  {
    holds: "the tools' own places on macOS",
    at: `$HOME/Library/Python $HOME/Library/pnpm $HOME/Library/Java $HOME/Library/Caches/com.apple.python
      $HOME/Library/Caches/pip $HOME/Library/Caches/pypoetry $HOME/Library/Caches/black $HOME/Library/Caches/Yarn
      $HOME/Library/Caches/pnpm $HOME/Library/Caches/deno $HOME/Library/Caches/typescript $HOME/Library/Caches/go-build
      $HOME/Library/Caches/fnm_multishells`,
  },
  { holds: "C's tools", at: "$HOME/.ccache $XDG_CACHE_HOME/ccache $CCACHE_DIR" },
];

/**
 * Settings that may hold a password. If another program than theirs reads them, the command runs live. By default a
 * command gets them with a marker in each secret's place. Those that set its own variables are `shown` as they are.
 */
export const OWN_SETTINGS: readonly { programs: RegExp; at: string; secrets?: "shown" | "hidden" }[] = [
  // `programs` is tested on the names that the process has run as, oldest first.
  { programs: /(^| )zsh$/, at: "$HOME/.zshenv $ZDOTDIR/.zshenv", secrets: "shown" },
  { programs: /(^| )bash$/, at: "$BASH_ENV", secrets: "shown" },
  {
    // Claude Code's shell starts from these.
    programs: /(^| )(ba|z)sh$/,
    at: `$HOME/.claude/shell-snapshots $HOME/.claude/session-env $CLAUDE_CONFIG_DIR/shell-snapshots
      $CLAUDE_CONFIG_DIR/session-env $CLAUDE_ENV_FILE`,
    secrets: "shown",
  },
  { programs: /(^| )sh$/, at: "$XDG_CONFIG_HOME/husky $HOME/.huskyrc", secrets: "shown" },
  {
    programs: /(^| )(npm|npx|pnpm|pnpx|yarn|bunx?|corepack)( |$)/,
    at: "$HOME/.npmrc $npm_config_userconfig /etc/npmrc $HOME/.yarnrc.yml",
  },
  { programs: /(^| )cargo$/, at: "$CARGO_HOME/credentials $CARGO_HOME/credentials.toml" },
  {
    programs: /(^| )mvnw?( java)?$/,
    at: "/etc/maven /etc/mavenrc $HOME/.mavenrc $HOME/.m2/settings.xml $HOME/.m2/toolchains.xml",
  },
  // A build may compile a password into what it makes, so a marker will not do.
  {
    programs: /(^| )java$/,
    at: "$GRADLE_USER_HOME/gradle.properties $GRADLE_USER_HOME/init.gradle $GRADLE_USER_HOME/init.d",
    secrets: "hidden",
  },
  { programs: /(^| )java$/, at: "$GRADLE_USER_HOME/daemon", secrets: "shown" },
  { programs: /(^| )(conda|mamba|micromamba)$/, at: "$HOME/.condarc $HOME/.mambarc" },
  {
    programs: /(^| )(uvx?|poetry)( |$)/,
    at: "$XDG_CONFIG_HOME/uv/uv.toml $XDG_CONFIG_HOME/pypoetry/config.toml",
  },
  { programs: /(^| )(yarn|pnpm|bun)( node)?$/, at: "$HOME/.yarnrc $XDG_CONFIG_HOME/pnpm $HOME/.bunfig.toml" },
  { programs: /(^| )mise$/, at: "$XDG_CONFIG_HOME/mise", secrets: "shown" },
  // nx names its database after the machine.
  { programs: /(^| )nx( |$)/, at: "/etc/machine-id /var/lib/dbus/machine-id" },
];

/** The folders of an install prefix that hold programs' own files. */
export const PREFIX_PARTS = "bin lib lib64 libexec include share";

/** An installation, wherever it lies, is known by one of its `marks`. Only its `parts` are toolchain. */
export const INSTALLATIONS: readonly { of: string; marks: string; parts: string }[] = [
  { of: "Node", marks: "include/node/node.h lib/node_modules/npm", parts: "bin/node include/node" },
  {
    of: "Python",
    marks: "bin/python3-config bin/pydoc3",
    parts: `${PREFIX_PARTS} ssl pyvenv.cfg pybuilddir.txt`,
  },
  { of: "a virtual environment", marks: "pyvenv.cfg", parts: "bin lib lib64 include pyvenv.cfg" },
  {
    of: "conda",
    marks: "conda-meta/history",
    parts: `${PREFIX_PARTS} condabin conda-meta ssl etc/fonts etc/profile.d x86_64-* aarch64-*`,
  },
  {
    of: "a version manager",
    marks: "libexec/pyenv libexec/rbenv libexec/nodenv nvm.sh",
    parts: "bin libexec shims plugins versions version pyenv.d rbenv.d alias nvm.sh",
  },
  { of: "Java", marks: "lib/jrt-fs.jar jre/lib/rt.jar", parts: "bin lib conf jre jmods release" },
  { of: "Maven", marks: "bin/m2.conf", parts: "bin boot lib conf/logging" },
  { of: "Go", marks: "src/runtime/proc.go", parts: "bin lib pkg src go.env VERSION" },
  {
    of: "Rust, Ruby or a C compiler",
    marks: "lib/rustlib lib/ruby/gems lib/gcc lib/clang",
    parts: PREFIX_PARTS,
  },
];

/**
 * Where people and other programs keep their own files. The innermost place decides, so these cut holes in the
 * toolchain, and none of them is taken for an installation.
 */
export const NOT_TOOLCHAIN = `/ $HOME $HOME/.local $XDG_CACHE_HOME $XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME
  $GOPATH $TEMPORARY /tmp /var/tmp /dev/shm /opt /var /usr/src /usr/local/src /usr/local/etc /usr/local/var`;

/** Installed packages, wherever they lie. */
export const PACKAGE_FOLDERS = /\/(node_modules|site-packages|dist-packages)(\/|$)/;

/** What tools look for in each folder above the project. */
export const SOUGHT_ABOVE: ReadonlySet<string> = new Set(
  `.gitignore .gitattributes .ignore .editorconfig .tool-versions .nvmrc .node-version .python-version package.json
  package-lock.json pnpm-workspace.yaml tsconfig.json jsconfig.json biome.json .prettierrc .browserslistrc pyproject.toml
  setup.cfg pytest.ini tox.ini ruff.toml Cargo.toml Cargo.lock rust-toolchain rust-toolchain.toml rustfmt.toml go.mod
  go.sum go.work pom.xml .git .rgignore .fdignore .cargo .mvn .prettierignore .prettierrc.json .eslintrc.json
  .ruff.toml mypy.ini .flake8 uv.lock .rustfmt.toml clippy.toml .clang-format pnpm-lock.yaml yarn.lock .ruby-version
  .java-version node_modules`.split(/\s+/),
);
