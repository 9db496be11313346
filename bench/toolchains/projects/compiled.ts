import { editGreeting, type Project } from "./project.ts";

const C_SOURCES = {
  ".gitignore": "build\n*.o\ngreeter\n",
  "greet.h": "const char *greeting(void);\n",
  "greet.c": '#include "greet.h"\nconst char *greeting(void) { return "hello"; }\n',
  "main.c": '#include <stdio.h>\n#include "greet.h"\nint main(void) { return puts(greeting()) < 0; }\n',
};

export const cargo = {
  needs: ["cargo", "cc"],
  // Tests on several threads are listed in the order they end.
  checks: ["cargo build", "cargo test -- --test-threads=1"],
  // rustc names each incremental session by its time, and its object files at random.
  varyingNames: /(?<=\/incremental\/[^/]+\/s-)[^/]+|(?<=\.)\w+(?=\.rcgu\.o$)/g,
  // An rlib holds those names, and cargo lists its inputs and its notes on rustc in no fixed order.
  varyingContent: /\/incremental\/|\/\.fingerprint\/.*\/dep-|\/\.rustc_info\.json$|\.rlib$/,
};

const mavenPlugin = (name: string, version: string): string =>
  `<plugin><artifactId>maven-${name}-plugin</artifactId><version>${version}</version></plugin>`;

export const COMPILED: Record<string, Project> = {
  go: {
    title: "go",
    needs: ["go"],
    files: {
      "go.mod": "module example.com/greeter\n\ngo 1.19\n",
      "greet.go": 'package greeter\n\nfunc Greet(name string) string { return "hello " + name }\n',
      "greet_test.go": `package greeter

import (
	"strings"
	"testing"
)

func TestGreet(t *testing.T) {
	if !strings.HasSuffix(Greet("you"), " you") {
		t.Fail()
	}
}
`,
    },
    edit: editGreeting("greet.go"),
    checks: ["go vet ./...", "go test ./..."],
  },
  cargo: {
    title: "cargo",
    ...cargo,
    files: {
      ".gitignore": "target\n",
      "Cargo.toml": `[package]
name = "greeter"
version = "1.0.0"
edition = "2021"
[dependencies]
itoa = "=1.0.11"
`,
      "src/main.rs": `fn greet(times: u8) -> String { format!("hello {}", itoa::Buffer::new().format(times)) }
fn main() { println!("{}", greet(1)); }
#[test]
fn counts() { assert!(greet(2).ends_with(" 2")); }
`,
    },
    install: "cargo fetch",
    edit: editGreeting("src/main.rs"),
  },
  maven: {
    title: "Maven, JUnit",
    needs: ["mvn", "javac"],
    files: {
      ".gitignore": "target\n",
      "pom.xml": `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.example</groupId><artifactId>greeter</artifactId><version>1.0.0</version>
  <properties>
    <maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>
  <dependencies><dependency>
    <groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version><scope>test</scope>
  </dependency></dependencies>
  <build><plugins>
    ${mavenPlugin("resources", "3.3.1")}${mavenPlugin("compiler", "3.13.0")}${mavenPlugin("surefire", "3.2.5")}
  </plugins></build>
</project>
`,
      "src/main/java/Greeter.java":
        'class Greeter { static String greet(String name) { return "hello " + name; } }\n',
      "src/test/java/GreeterTest.java": `public class GreeterTest {
  @org.junit.Test public void greetsByName() { org.junit.Assert.assertTrue(Greeter.greet("you").endsWith(" you")); }
}
`,
    },
    // Maven fetches some plugins only when it comes to use them.
    install: "mvn --batch-mode --quiet test\nrm -rf target",
    edit: editGreeting("src/main/java/Greeter.java"),
    checks: ["mvn --batch-mode test"],
    varyingContent: /^target\/surefire-reports\//,
  },
  make: {
    title: "make",
    needs: ["make", "cc"],
    files: {
      ...C_SOURCES,
      Makefile:
        "greeter: main.o greet.o\n\t$(CC) -o $@ $^\nmain.o greet.o: greet.h\ntest: greeter\n\t./greeter\n",
    },
    edit: editGreeting("greet.c"),
    checks: ["make", "make test"],
  },
  cmake: {
    title: "cmake, ninja",
    needs: ["cmake", "ninja", "cc"],
    files: {
      ...C_SOURCES,
      "CMakeLists.txt": `cmake_minimum_required(VERSION 3.20)
project(greeter C)
add_library(greet greet.c)
add_executable(greeter main.c)
target_link_libraries(greeter greet)
enable_testing()
add_test(NAME greets COMMAND greeter)
`,
    },
    edit: editGreeting("greet.c"),
    // Jobs that run together are listed in the order they end.
    checks: ["cmake -S . -B build -G Ninja", "cmake --build build -j 1", "ctest --test-dir build"],
    following: "cmake --build build -j 1 && build/greeter",
    varyingOutput: [/ +[\d.]+ sec/g],
    varyingContent:
      /^build\/(\.ninja_(log|deps)|Testing\/.*|CMakeFiles\/CMake(Output\.log|ConfigureLog\.yaml))$/,
  },
};
