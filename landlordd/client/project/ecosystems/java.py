"""Maven and Gradle builds."""

import re

from landlordd.client.project.declarations import Declarations
from landlordd.client.project.files import ProjectFiles
from landlordd.client.project.recipe import Pin, Recipe
from landlordd.client.project.versions import JAVA_LTS, numbers

_GRADLE_FILES = ("build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle")
_RELEASE = re.compile(
    r"(?:<(?:maven\.compiler\.(?:release|source|target)|java\.version|release)>\s*"
    r"|JavaLanguageVersion\.of\(|jvmToolchain\(|(?:source|target)Compatibility\s*=\s*(?:JavaVersion\.VERSION_|['\"])?)"
    r"(?:1[._])?(\d{1,2})\b"
)
_LONG_TERM_RELEASES = (11, 17, 21, 25)


def detect(files: ProjectFiles, declared: Declarations) -> Recipe | None:
    if "pom.xml" in files:
        recipe, path = _maven(files), "pom.xml"
    elif paths := files.present(*_GRADLE_FILES):
        recipe, path = _gradle(files), paths[0]
    else:
        return None
    return Recipe(toolchains={"java": _version(files, path, declared)}) | recipe


def _version(files: ProjectFiles, path: str, declared: Declarations) -> Pin:
    least = max(map(int, _RELEASE.findall(files.text(path))), default=0)
    tested = [pin for pin in declared.tested_versions("java") if numbers(pin.version)[0] >= least]
    if tested:
        return next((pin for pin in reversed(tested) if int(pin.version) in _LONG_TERM_RELEASES), tested[-1])
    if not least:
        return Pin(JAVA_LTS)
    return Pin(str(next((each for each in _LONG_TERM_RELEASES if each >= least), least)), files.from_top(path))


def _maven(files: ProjectFiles) -> Recipe:
    if "</project>" not in files.text("pom.xml"):
        files.skip("pom.xml", "it has no complete <project> element")
    has_wrapper = "mvnw" in files and ".mvn/wrapper/maven-wrapper.properties" in files
    maven = "sh mvnw -B" if has_wrapper else "mvn -B"
    return Recipe(
        found=["Java with Maven"],
        toolchains={} if has_wrapper else {"maven": Pin("3")},
        # Maven fetches its test runner only when tests run. A class left behind would outlive its source file.
        setup=[f"{maven} test -Dmaven.test.failure.ignore", "find . -path '*/target/*' -name '*.class' -delete"],
        setup_inputs=["pom.xml", *([".mvn/**"] if files.has_folder(".mvn") else [])],
        verify=[f"{maven} --offline test"],
    )


def _gradle(files: ProjectFiles) -> Recipe:
    has_wrapper = "gradlew" in files and "gradle/wrapper/gradle-wrapper.jar" in files
    gradle = "bash gradlew --no-daemon" if has_wrapper else "gradle --no-daemon"
    return Recipe(
        found=["Java with Gradle"],
        toolchains={} if has_wrapper else {"gradle": Pin("8")},
        # Gradle fetches what the tests need at run time only when they run.
        setup=[f"{gradle} testClasses", f"({gradle} test || true)"],
        setup_inputs=["*.gradle", "*.gradle.kts", "gradle.properties", "gradle.lockfile", "gradle/**"],
        verify=[f"{gradle} --offline cleanTest test"],
    )
