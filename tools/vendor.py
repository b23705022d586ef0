"""Refreshes the web page's libraries from their npm packages. Run it with `make vendor`."""

import json
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

VENDOR = Path(__file__).parents[1] / "src/streamlineage/server/page/vendor"
PACKAGES = {
    "d3": "d3@7.9.2",
    "dagre": "@dagrejs/dagre@3.1.5",
    "htm": "htm@3.1.1",
    "lucide": "lucide-static@1.94.0",
    "preact": "preact@11.3.0",
    "swagger-ui": "swagger-ui-dist@5.36.0",
}
SCRIPTS = {
    "d3.js": ("d3", "dist/d3.min.js"),
    "dagre.js": ("dagre", "dist/dagre.esm.js"),
    "htm.js": ("htm", "dist/htm.mjs"),
    "preact.js": ("preact", "dist/preact.mjs"),
    "preact-hooks.js": ("preact", "hooks/dist/hooks.mjs"),
    "swagger-ui.js": ("swagger-ui", "swagger-ui-bundle.js"),
}
ICONS = """
    arrow-left arrow-right badge-check ban check chevron-down circle-check circle-exclamation-point
    circle-question-mark circle-x clock cog copy crosshair download eye eye-off footprints hourglass info key-round
    layers lightbulb loader-circle lock log-out maximize minus moon panel-right pencil plug-zap plus route search sun
    table-2 triangle-exclamation-point x
"""


def fetch(package: str) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", package], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        with tarfile.open(next(Path(folder).iterdir())) as archive:
            return {
                each.name.removeprefix("package/"): archive.extractfile(each).read()
                for each in archive
                if each.isfile()
            }


def for_browsers(script: bytes) -> bytes:
    """The source maps are left behind, and a bare import would need an import map, which is an inline script."""
    return script.partition(b"//# sourceMappingURL")[0].replace(b'from"preact"', b'from"./preact.js"')


def main() -> None:
    packages = {name: fetch(package) for name, package in PACKAGES.items()}
    drawings = json.loads(packages["lucide"]["icon-nodes.json"])
    icons = json.dumps({name: drawings[name] for name in ICONS.split()})
    files = {
        **{name: for_browsers(packages[package][path]) for name, (package, path) in SCRIPTS.items()},
        **{f"{name}.LICENSE.txt": package["LICENSE"] for name, package in packages.items()},
        "swagger-ui.css": packages["swagger-ui"]["swagger-ui.css"].partition(b"/*# sourceMappingURL")[0],
        "swagger-ui.NOTICE.txt": packages["swagger-ui"]["NOTICE"],
        "swagger-ui.BUNDLED.txt": packages["swagger-ui"]["swagger-ui-bundle.js.LICENSE.txt"],
        "lucide.js": f"export default {icons};\n".encode(),
        "VERSIONS.txt": "".join(f"{package}\n" for package in PACKAGES.values()).encode(),
    }
    shutil.rmtree(VENDOR, ignore_errors=True)
    VENDOR.mkdir()
    for name, content in files.items():
        (VENDOR / name).write_bytes(content)


if __name__ == "__main__":
    main()
