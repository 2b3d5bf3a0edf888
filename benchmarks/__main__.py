"""Runs the main benchmarks of docs/performance.md, one after another. Exits 1 if one misses its target."""

import subprocess
import sys

NAMES = ("sandboxes", "commands", "steps", "dag", "crowd", "contracts", "ls", "batch", "init", "verdict", "gateway")

missed = [name for name in NAMES if subprocess.run([sys.executable, "-u", "-m", f"benchmarks.{name}"]).returncode]
print(f"\nMissed a target or failed: {', '.join(missed)}" if missed else "\nEvery target is met.")
sys.exit(bool(missed))
