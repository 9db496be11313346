// Twelve published projects with their own tests. They were chosen before any was tried, and the list stays.
// Linters and bundlers that the test command does not use are not installed.
import { cargo } from "./compiled.ts";
import { NPM_INSTALL } from "./javascript.ts";
import type { Project } from "./project.ts";
import { PIP_INSTALL, python } from "./python.ts";

type Recipe = Omit<Project, "title" | "files" | "edit"> & { ignored: string };

/** The edit moves every line of a source file down, so that no cache can answer for it. */
function published(title: string, source: string, { ignored, install, ...recipe }: Recipe): Project {
  return {
    ...recipe,
    title,
    files: {},
    install: `${install}\nprintf '\\n%s\\n' ${ignored} >> .gitignore`,
    edit: `sed -i '1i ${source.endsWith(".py") ? "#" : "//"} edited' ${source}`,
    earlierRuns: 4,
  };
}

function fromPypi(spec: string, tools: string, check: string): Recipe {
  return {
    ...python,
    ignored: ".venv __pycache__ '*.egg-info'",
    install: `python3 -m venv .venv
.venv/bin/pip download --quiet --no-cache-dir --no-deps --no-binary ${spec.split("=")[0]} --dest ~/source ${spec}
tar xzf ~/source/*.tar.gz --strip-components=1
.venv/bin/${PIP_INSTALL} --editable . ${tools}`,
    checks: [`. .venv/bin/activate && ${check}`],
  };
}

function fromNpm(spec: string, tools: string, script: string): Recipe {
  return {
    needs: ["npm"],
    ignored: "node_modules coverage .nyc_output",
    install: `tar xzf ~/"$(npm pack --silent --pack-destination ~ ${spec})" --strip-components=1
npm pkg delete devDependencies
${NPM_INSTALL} --ignore-scripts --save-dev ${tools}
rm -rf ~/.npm/_cacache`,
    checks: [`npm run ${script}`],
    varyingOutput: [/(?<=duration_ms:? |\(node:)[\d.]+/g],
    // Coverage is kept under each process's number, and its reports are dated.
    varyingNames: /(?<=^coverage\/tmp\/|^\.nyc_output\/).+/,
    varyingContent: /^(coverage|\.nyc_output)\//,
  };
}

function fromGoProxy(module: string): Recipe {
  return {
    needs: ["go"],
    ignored: "'*.test'",
    install: `(cd ~ && go mod download ${module})\ncp -R --no-preserve=mode ~/go/pkg/mod/${module}/. .`,
    checks: ["go test ./..."],
  };
}

function fromCrates(name: string, version: string): Recipe {
  return {
    ...cargo,
    ignored: "target",
    install: `cargo new --quiet --vcs none ~/fetch
(cd ~/fetch && echo '${name} = "=${version}"' >> Cargo.toml && cargo fetch)
tar xzf ~/.cargo/registry/cache/*/${name}-${version}.crate --strip-components=1
cargo fetch`,
    checks: ["cargo test"],
    varyingOrder: true,
  };
}

const jsmn: Recipe = {
  needs: ["apt-get", "make", "cc"],
  ignored: "'/test/test_*'",
  install: `mkdir -p ~/apt/lists/partial ~/apt/parts
sed 's/^Types: deb$/Types: deb-src/' /etc/apt/sources.list.d/debian.sources > ~/apt/parts/debian.sources
apt="apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=$HOME/apt/parts"
apt="$apt -o Dir::State::Lists=$HOME/apt/lists -o Dir::Cache=$HOME/apt"
(cd ~/apt && $apt update && $apt source --download-only jsmn)
tar xf ~/apt/jsmn_*.orig.tar.* --strip-components=1
rm -r ~/apt`,
  checks: ["make test"],
};

const commonsCli: Recipe = {
  needs: ["mvn", "javac"],
  ignored: "target",
  install: `for part in pom jar:sources jar:test-sources; do
  (cd ~ && mvn -B -q dependency:copy -Dartifact=commons-cli:commons-cli:1.9.0:$part -DoutputDirectory=source)
done
cp ~/source/*.pom pom.xml
mkdir -p src/main/java src/test/java src/test/resources
(cd src/main/java && jar xf ~/source/*0-sources.jar org)
(cd src/test/java && jar xf ~/source/*-test-sources.jar org)
(cd src/test/java && find . -type f ! -name '*.java' -exec cp --parents {} ../resources \\; -delete)
jar xf ~/source/*0-sources.jar META-INF/LICENSE.txt META-INF/NOTICE.txt && mv META-INF/* . && rmdir META-INF
mvn -B -q test`,
  checks: ["mvn -B test"],
  varyingOutput: [/(?<=timestamp: ).*/g],
  varyingContent: /^target\/(surefire-reports\/|jacoco\.exec|rat\.txt|osgi\/|.*MANIFEST\.MF|antrun\/)/,
};

export const PUBLISHED: Record<string, Project> = {
  itsdangerous: published(
    "itsdangerous 2.2.0 (pytest)",
    "src/itsdangerous/signer.py",
    fromPypi("itsdangerous==2.2.0", "pytest==8.3.5 freezegun==1.5.1", "pytest"),
  ),
  "python-dotenv": published(
    "python-dotenv 1.0.1 (pytest)",
    "src/dotenv/main.py",
    fromPypi("python-dotenv==1.0.1", "pytest==8.3.5 click==8.1.7 sh==2.1.0", "pytest"),
  ),
  pathspec: published(
    "pathspec 0.12.1 (unittest)",
    "pathspec/util.py",
    fromPypi("pathspec==0.12.1", "", "python -m unittest"),
  ),
  "fastify-cors": published(
    "@fastify/cors 11.0.1 (c8, node --test)",
    "vary.js",
    fromNpm("@fastify/cors@11.0.1", "c8@10.1.3 cors@2.8.5 fastify@5.3.2", "test:unit"),
  ),
  "env-schema": {
    ...published(
      "env-schema 6.0.1 (c8, node --test)",
      "index.js",
      fromNpm(
        "env-schema@6.0.1",
        "c8@10.1.3 @sinclair/typebox@0.34.3 ajv-formats@3.0.1 fluent-json-schema@5.0.0",
        "test:unit",
      ),
    ),
    // Its tests expect this fixture, which its package leaves out.
    files: {
      "test/.env":
        "VALUE_FROM_DOTENV=look ma\nPASSWORD=password\nEXPANDED_VALUE_FROM_DOTENV=the password is $PASSWORD!\n",
    },
  },
  qs: published(
    "qs 6.13.0 (nyc, tape)",
    "lib/utils.js",
    fromNpm(
      "qs@6.13.0",
      `nyc@10.3.2 tape@5.9.0 es-value-fixtures@1.4.2 for-each@0.3.3 has-override-mistake@1.0.1 \\
has-property-descriptors@1.0.2 has-symbols@1.0.3 iconv-lite@0.5.2 mock-property@1.0.3 object-inspect@1.13.2 safer-buffer@2.1.2`,
      "tests-only",
    ),
  ),
  godotenv: published(
    "godotenv 1.5.1 (go test)",
    "parser.go",
    fromGoProxy("github.com/joho/godotenv@v1.5.1"),
  ),
  mux: published("gorilla/mux 1.8.1 (go test)", "route.go", fromGoProxy("github.com/gorilla/mux@v1.8.1")),
  walkdir: published("walkdir 2.5.0 (cargo test)", "src/util.rs", fromCrates("walkdir", "2.5.0")),
  strsim: published("strsim 0.11.1 (cargo test)", "src/lib.rs", fromCrates("strsim", "0.11.1")),
  jsmn: published("jsmn, Debian's source (make)", "jsmn.h", jsmn),
  "commons-cli": published(
    "Commons CLI 1.9.0 (Maven)",
    "src/main/java/org/apache/commons/cli/Util.java",
    commonsCli,
  ),
};
