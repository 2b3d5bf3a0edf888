"""C and C++ builds with CMake, Meson or Autotools, and any project whose Makefile runs its tests."""

import re

from landlordd.client.project.declarations import Declarations
from landlordd.client.project.files import ProjectFiles, unique
from landlordd.client.project.recipe import Pin, Recipe
from landlordd.client.project.scripts import MAKEFILES, make_rules
from landlordd.client.project.versions import numbers
from landlordd.spec.environment import LATEST

# The build lies outside the workspace, so that none of it can be taken for an agent's work.
_BUILD = "~/build"
_JOBS = "-j2"
_DISTRIBUTION_CMAKE = (3, 25)
_TEST_TARGETS = ("test", "check", "tests")
_TEST_OPTION = re.compile(
    r"(?!.*(?:DISABLE|SKIP|NO_))(?:[A-Z0-9]+_)?(?:(?:BUILD|ENABLE|WITH)_)?(?:UNIT_?)?TEST(?:S|ING)?", re.IGNORECASE
)
_LIBRARIES = {
    "boost": "libboost-all-dev",
    "bzip2": "libbz2-dev",
    "catch2": "catch2",
    "cmocka": "libcmocka-dev",
    "curl": "libcurl4-openssl-dev",
    "doctest": "doctest-dev",
    "eigen3": "libeigen3-dev",
    "fmt": "libfmt-dev",
    "gtest": "libgmock-dev",
    "jpeg": "libjpeg-dev",
    "libxml2": "libxml2-dev",
    "openssl": "libssl-dev",
    "png": "libpng-dev",
    "postgresql": "libpq-dev",
    "sqlite3": "libsqlite3-dev",
    "zlib": "zlib1g-dev",
}
_PROGRAMS = ("bison", "flex", "gperf", "nasm", "redis-server", "tclsh")
_PACKAGE_OF_PROGRAM = {"tclsh": "tcl"}


def detect(files: ProjectFiles, declared: Declarations) -> Recipe | None:
    """Of the builds that the project has, take the one that CI tests with, or else the first that has tests."""
    builds = {
        "cmake": _cmake(files),
        "meson": _meson(files),
        "./configure": _autotools(files),
        "make": detect_makefile(files, declared) if files.has_suffix(".c", ".cc", ".cpp", ".cxx") else None,
    }
    found = {program: recipe for program, recipe in builds.items() if recipe}
    used = {words[0] for job in declared.jobs[:1] for words in job.commands}
    best = sorted(found, key=lambda program: (not found[program].verify, program not in used))
    return found[best[0]] | Recipe(packages=_programs_used(files)) if best else None


def detect_makefile(files: ProjectFiles, declared: Declarations) -> Recipe | None:
    rules = make_rules(files)
    in_ci = [word for words in declared.commands_of("make") if words[0] == "make" for word in words[1:]]
    targets = [target for target in [*in_ci, *_TEST_TARGETS] if target in _TEST_TARGETS and target in rules]
    if not targets:
        return None
    return Recipe(found=["a Makefile"], verify=[f"make {targets[0]}"])


def _programs_used(files: ProjectFiles) -> list[str]:
    scripts = files.present(*MAKEFILES, "CMakeLists.txt") + files.matching(r"(?:run[_-]?)?tests?\.sh")
    words = set(re.findall(r"\w[\w-]*", re.sub("#.*", "", "\n".join(map(files.text, scripts)))))
    return [_PACKAGE_OF_PROGRAM.get(program, program) for program in _PROGRAMS if program in words]


def _cmake(files: ProjectFiles) -> Recipe | None:
    if "CMakeLists.txt" not in files:
        return None
    lists = ["CMakeLists.txt", *files.matching(r"(?:src|(?:unit)?tests?|cmake)/(?:CMakeLists\.txt|[\w-]+\.cmake)")]
    source = re.sub("#.*", "", "\n".join(map(files.text, lists)))
    options = re.findall(r"(?i)option\s*\(\s*(\w{1,80})\s+\"[^\"]{0,400}\"\s*+(?!ON\b)", source)
    flags = "".join(f" -D{name}=ON" for name in unique(options) if _TEST_OPTION.fullmatch(name))
    required = re.findall(r"(?i)find_package\s*\(\s*(\w++)[^()]{0,200}REQUIRED", source)
    least = re.search(r"(?i)cmake_minimum_required\s*\(\s*VERSION\s+(\d+\.\d+)", source)
    needs_newer = bool(least and numbers(least[1]) > _DISTRIBUTION_CMAKE)
    configure, build = f"cmake -S . -B {_BUILD}{flags}", f"cmake --build {_BUILD} {_JOBS}"
    has_tests = re.search(r"(?i)enable_testing|add_test|include\s*\(\s*CTest|discover_tests", source)
    test = f"ctest --test-dir {_BUILD} --output-on-failure --no-tests=error"
    return Recipe(
        found=["CMake"],
        toolchains={"cmake": Pin(LATEST)} if needs_newer else {},
        packages=unique(["cmake", *filter(None, (_LIBRARIES.get(name.lower()) for name in required))]),
        # Configuring may download dependencies. Code that does not build is a job's to fix.
        setup=[configure, f"({build} || true)"],
        setup_inputs=["CMakeLists.txt", "*.cmake"],
        verify=[configure, build, test] if has_tests else [],
    )


def _meson(files: ProjectFiles) -> Recipe | None:
    if "meson.build" not in files:
        return None
    source = "\n".join(map(files.text, files.matching(r"(?:[^/\0]+/)?meson\.build")))
    return Recipe(
        found=["Meson"],
        packages=["meson"],
        setup=[f"meson setup {_BUILD}"],
        setup_inputs=["meson.build", "meson_options.txt", "meson.options", "*.wrap"],
        verify=[f"meson test -C {_BUILD} --print-errorlogs"] if re.search(r"\btest\s*\(", source) else [],
    )


def _autotools(files: ProjectFiles) -> Recipe | None:
    if not files.present("configure", "configure.ac"):
        return None
    is_generated = "configure" not in files
    has_only_test = re.search(r"^test\s*:", rules := files.text("Makefile.in"), re.MULTILINE) and "\ncheck" not in rules
    make = f"make {_JOBS} && make {'test' if has_only_test else 'check'}"
    # Setup's changes to a committed Makefile are dropped, so such a project is configured for each check.
    configures_again = bool(files.present(*MAKEFILES))
    return Recipe(
        found=["a configure script"],
        packages=["autoconf", "automake", "libtool"] if is_generated else [],
        setup=[*(["autoreconf --install"] if is_generated else []), *([] if configures_again else ["./configure"])],
        setup_inputs=["configure", "configure.ac", "*.am", "*.in", "*.m4"],
        verify=[*(["./configure"] if configures_again else []), make],
    )
