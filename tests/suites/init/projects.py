"""Small projects whose packages are vendored, so that they need no registry of their language.

In each, `double` is written as `2 * n`, and one test calls it.
"""

import json

_DOUBLE_JS = {
    "vendor/identity/package.json": '{"name": "identity", "version": "1.0.0"}',
    "vendor/identity/index.js": "module.exports = (n) => n;\n",
    "double.js": 'const identity = require("identity");\nmodule.exports = (n) => identity(2 * n);\n',
    "test/double.test.js": """\
const { test } = require("node:test");
const assert = require("node:assert");
test(`doubles on ${process.version}`, () => assert.equal(require("../double")(2), 4));
""",
}


def _node(name="double", **fields):
    package = {"name": name, "version": "1.0.0", "scripts": {"test": "node --test"}}
    return _DOUBLE_JS | {
        "package.json": json.dumps(package | {"dependencies": {"identity": "file:vendor/identity"}} | fields)
    }


NPM = _node() | {".nvmrc": "v22\n"}
YARN = _node(packageManager="yarn@1.22.22")
PNPM_WORKSPACE = {f"packages/double/{path}": text for path, text in _node().items()} | {
    "package.json": '{"private": true, "engines": {"node": "22.x"}}',
    "pnpm-workspace.yaml": "packages: [packages/*]\n",
}

GO = {
    "go.mod": "module example.com/double\n\ngo 1.24\n\nrequire example.com/identity v1.0.0\n",
    "vendor/modules.txt": "# example.com/identity v1.0.0\n## explicit; go 1.24\nexample.com/identity\n",
    "vendor/example.com/identity/identity.go": "package identity\n\nfunc Of(n int) int { return n }\n",
    "double.go": 'package double\n\nimport "example.com/identity"\nfunc Of(n int) int { return identity.Of(2 * n) }\n',
    "double_test.go": """\
package double

import "testing"

func TestDoubles(t *testing.T) {
	if Of(2) != 4 {
		t.Fatal("not doubled")
	}
}
""",
}

_TWICE_JAVA = {"src/main/java/Twice.java": "class Twice { static int of(int n) { return 2 * n; } }\n"}
_PLUGINS = {"resources": "3.3.0", "compiler": "3.10.1", "surefire": "2.22.3"}
# Debian packages Maven's plugins and JUnit as a repository on disk. These are the versions of Debian 12.
MAVEN = _TWICE_JAVA | {
    ".github/workflows/test.yml": """\
jobs:
  test:
    steps:
      - run: sudo apt-get install -y junit4 libsurefire-java
      - run: sudo apt-get install -y libmaven-compiler-plugin-java libmaven-resources-plugin-java
      - run: mvn test
""",
    ".mvn/maven.config": "--settings=.mvn/settings.xml\n",
    ".mvn/settings.xml": """\
<settings><mirrors><mirror>
  <id>debian</id><mirrorOf>*</mirrorOf><url>file:///usr/share/maven-repo</url>
</mirror></mirrors></settings>
""",
    "pom.xml": """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.example</groupId><artifactId>twice</artifactId><version>1</version>
  <properties>
    <maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target>
  </properties>
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
  </dependencies>
  <build><plugins>PLUGINS</plugins></build>
</project>
""".replace(
        "PLUGINS",
        "".join(
            f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
            for name, version in _PLUGINS.items()
        ),
    ),
    "src/test/java/TwiceTest.java": """\
public class TwiceTest {
    @org.junit.Test public void doubles() { org.junit.Assert.assertEquals(4, Twice.of(2)); }
}
""",
}
GRADLE = _TWICE_JAVA | {
    "settings.gradle": "rootProject.name = 'twice'\n",
    "build.gradle": """\
plugins { id 'java' }
java { sourceCompatibility = JavaVersion.VERSION_17 }
sourceSets.test.java.srcDir 'vendor'
tasks.register('doubles', JavaExec) { classpath = sourceSets.test.runtimeClasspath; mainClass = 'Doubles' }
test.dependsOn 'doubles'
""",
    "vendor/Expect.java": "class Expect { static void that(boolean is) { if (!is) throw new AssertionError(); } }\n",
    "src/test/java/Doubles.java": """\
class Doubles {
    public static void main(String[] none) { Expect.that(Twice.of(2) == 4); System.out.println("doubles"); }
}
""",
}

CARGO = {
    ".gitignore": "/target\n",
    "Cargo.toml": '[package]\nname = "double"\nversion = "1.0.0"\n'
    '[dependencies]\nidentity = {path = "vendor/identity"}\n',
    "vendor/identity/Cargo.toml": '[package]\nname = "identity"\nversion = "1.0.0"\n',
    "vendor/identity/src/lib.rs": "pub fn of(n: i32) -> i32 { n }\n",
    "src/lib.rs": "extern crate identity;\npub fn of(n: i32) -> i32 { identity::of(2 * n) }\n"
    "#[test]\nfn doubles() { assert_eq!(of(2), 4); }\n",
}
CMAKE = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.16)
project(double C)
enable_testing()
add_executable(doubles double.c)
add_test(NAME doubles COMMAND doubles)
""",
    "double.c": "static int twice(int n) { return 2 * n; }\nint main(void) { return twice(2) != 4; }\n",
}
