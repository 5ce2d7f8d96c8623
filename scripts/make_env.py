"""Build .conda/ from environment files, with micromamba, mamba or conda, or else with py-rattler from PyPI.

It runs on whatever Python 3 the machine has, before the project is installed.
"""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PREFIX, BOOTSTRAP = ROOT / ".conda", ROOT / ".bootstrap"


def requirements(files):
    lines = (line for file in files for line in Path(file).read_text().partition("dependencies:")[2].splitlines())
    return [line.partition("#")[0].strip()[2:] for line in lines if line.strip().startswith("- ")]


def with_rattler(specs):
    if not BOOTSTRAP.exists():
        subprocess.check_call([sys.executable, "-m", "pip", "install", "-q", "--target", BOOTSTRAP, "py-rattler"])
    sys.path.insert(0, str(BOOTSTRAP))
    import asyncio

    import rattler

    async def build():
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, PREFIX, show_progress=False)

    asyncio.run(build())


if __name__ == "__main__":
    specs = requirements(sys.argv[1:])
    tool = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    print(f"Building {PREFIX} from conda-forge with {tool or 'py-rattler'}. This takes a few minutes.", flush=True)
    if tool:
        action = "install" if (PREFIX / "conda-meta").exists() else "create"
        subprocess.check_call(
            [tool, action, "-y", "-q", "-p", PREFIX, "--override-channels", "-c", "conda-forge", *specs]
        )
    else:
        with_rattler(specs)
