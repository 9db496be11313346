/**
 * What a command may read outside the project and still have its output go to the model before anyone has
 * approved it. Each place covers all that it holds, and a final `*` stands for the rest of a name.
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
      /run/systemd/userdb`,
  },
  {
    holds: "which system this is",
    at: "/etc/os-release /etc/lsb-release /etc/debian_version /etc/redhat-release /etc/alpine-release",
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
    at: "/sys/devices/system /sys/fs/cgroup /sys/fs/selinux /sys/kernel/mm",
  },
  { holds: "the sandbox's own devices and processes", at: "/dev /proc" },
  {
    holds: "git's settings",
    at: `/etc/gitconfig /etc/gitattributes $HOME/.gitconfig $HOME/.gitignore $HOME/.gitignore_global
      $HOME/.gitattributes $HOME/.gitmessage $XDG_CONFIG_HOME/git/config $XDG_CONFIG_HOME/git/ignore
      $XDG_CONFIG_HOME/git/attributes $GIT_CONFIG_GLOBAL $GIT_CONFIG_SYSTEM`,
  },
  {
    holds: "version managers",
    at: `$HOME/.asdf $ASDF_DATA_DIR $XDG_DATA_HOME/mise $XDG_CACHE_HOME/mise $XDG_STATE_HOME/mise $HOME/.sdkman
      $HOME/.rbenv $HOME/.rvm $HOME/.gem/ruby $HOME/.local/lib $CONDA_PREFIX`,
  },
  {
    // The list of denied paths keeps `.npmrc` and its kind from all but the package managers.
    holds: "JavaScript's tools",
    at: `$HOME/.nvm $NVM_DIR $HOME/.volta $HOME/.fnm $XDG_DATA_HOME/fnm $npm_config_cache $HOME/.npmrc /etc/npmrc
      $HOME/.yarnrc.yml $HOME/.yarn $XDG_CACHE_HOME/yarn $XDG_DATA_HOME/pnpm $XDG_CACHE_HOME/pnpm $XDG_STATE_HOME/pnpm
      $PNPM_HOME $BUN_INSTALL $XDG_CACHE_HOME/deno $XDG_CACHE_HOME/node $XDG_CACHE_HOME/node-gyp
      $XDG_CACHE_HOME/typescript $XDG_CACHE_HOME/biome $XDG_CACHE_HOME/ms-playwright $NODE_EXTRA_CA_CERTS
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
    // Not `settings.xml` or `gradle.properties`, which hold passwords.
    holds: "Java's tools",
    at: `$JAVA_HOME $HOME/.m2/repository $HOME/.m2/wrapper $HOME/.gradle/caches $HOME/.gradle/wrapper
      $HOME/.gradle/native /tmp/hsperfdata_$USER`,
  },
  { holds: "C's tools", at: "$HOME/.ccache $XDG_CACHE_HOME/ccache $CCACHE_DIR" },
];

/**
 * Where people and other programs keep their own files. The innermost place decides, so these cut holes in the
 * toolchain, and a program on PATH does not make one of them its install prefix.
 */
export const NOT_TOOLCHAIN = `/ $HOME $HOME/.local $XDG_CACHE_HOME $XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME
  $GOPATH $TEMPORARY /tmp /var/tmp /dev/shm /opt /var /usr/src /usr/local/src /usr/local/etc /usr/local/var
  /proc/cmdline /proc/keys`;

/** Installed packages, wherever they lie. */
export const PACKAGE_FOLDERS = /\/(node_modules|site-packages|dist-packages)(\/|$)/;

/** What tools look for in each folder above the project. */
export const SOUGHT_ABOVE: ReadonlySet<string> = new Set(
  `.gitignore .gitattributes .ignore .editorconfig .tool-versions .nvmrc .node-version .python-version package.json
  package-lock.json pnpm-workspace.yaml tsconfig.json jsconfig.json biome.json .prettierrc .browserslistrc pyproject.toml
  setup.cfg pytest.ini tox.ini ruff.toml Cargo.toml Cargo.lock rust-toolchain rust-toolchain.toml rustfmt.toml go.mod
  go.sum go.work pom.xml`.split(/\s+/),
);
