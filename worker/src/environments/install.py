"""Builds a virtual environment, with uv if that can follow the worker's settings and else with venv and pip.

$PORPOISE_INPUT holds the worker's `settings` files and a `build`. Without a build, it only outputs the `identity` of
what one would be made from: this Python, and the places that packages come from.
"""

from __future__ import annotations

import configparser
import hashlib
import importlib.util
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PIP_SOURCES = ("index-url", "extra-index-url", "find-links", "no-index")
UV_SOURCES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
UV_TOML_SOURCE = re.compile(r"^\s*(\[\[index\]\]|(pip\.)?(index|" + "|".join(PIP_SOURCES) + r")\s*=)", re.MULTILINE)
INDEX_LINE = re.compile(r"^(?:--index-url[ =]|-i)\s*(\S+)", re.MULTILINE)

# Each setting of pip's that uv has too, with uv's variable for it.
PIP_AS_UV = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "constraint": "UV_CONSTRAINT",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
# Those that change neither what is installed nor where it comes from.
PIP_INCIDENTAL = {
    "break-system-packages", "cache-dir", "default-timeout", "disable-pip-version-check", "no-cache-dir", "no-color",
    "no-input", "no-python-version-warning", "no-warn-script-location", "progress-bar", "quiet", "require-virtualenv",
    "retries", "root-user-action", "timeout", "verbose",
}  # fmt: skip
# Those that would install elsewhere, or that are no options of `pip install`.
PIP_DROPPED = {"config-file", "prefix", "python", "root", "target", "user", "version"}

PYTHON = os.path.realpath(sys.executable)
# It is removed with all that is in it, however the build ends.
SCRATCH = Path(__file__).parent


def say(text: str) -> None:
    print(f"[porpoise: {text}]", flush=True)


def pip_settings(files: dict[str, Any]) -> dict[str, str]:
    """What pip would make of the worker's files and variables."""
    parser = configparser.RawConfigParser()
    if os.environ.get("PIP_CONFIG_FILE") != os.devnull:
        own = Path(sys.prefix, "pip.conf")
        for text in [*files["pip_conf"], own.read_text() if own.is_file() else "", files["pip_config_file"] or ""]:
            try:
                parser.read_string(text.lstrip("\ufeff"))
            except configparser.Error as error:
                # Its message quotes the line.
                sys.exit(f"error: a pip.conf of the worker's is not valid: {type(error).__name__}")
    pairs = [pair for section in ("global", "install") if section in parser for pair in parser.items(section)]
    pairs += [(name[len("PIP_") :], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    settings = {name.lower().replace("_", "-").lstrip("-"): value for name, value in pairs if value.strip()}
    if settings.get("no-index", "").lower() in ("0", "f", "false", "n", "no", "off"):
        del settings["no-index"]
    return {name: value for name, value in settings.items() if name not in PIP_DROPPED}


def uv_toml(files: dict[str, Any]) -> str:
    """The one file that uv is given, so that it looks for none in the folders above, which may be anyone's."""
    texts: list[str] = files["uv_toml"]
    return next(filter(UV_TOML_SOURCE.search, texts), texts[0] if texts else "")


def uv_sources(toml: str) -> list[str]:
    variables = [f"{name}={os.environ[name]}" for name in UV_SOURCES if os.environ.get(name)]
    return variables + ([toml] if UV_TOML_SOURCE.search(toml) else [])


def identity(pip: dict[str, str], toml: str) -> str:
    sources = [pip.get(name) for name in (*PIP_SOURCES, "constraint")] + [*uv_sources(toml)]
    # A new password is no reason to build again.
    text = re.sub(r"://[^/\s]*@", "://", json.dumps([PYTHON, sys.version, platform.machine(), sources]))
    return hashlib.sha256(text.encode()).hexdigest()


def pip_as_uv(pip: dict[str, str]) -> dict[str, str]:
    settings = {name: value for name, value in pip.items() if name in PIP_AS_UV}
    # uv refuses a folder that is not there, which pip passes over.
    links = [link for link in settings.pop("find-links", "").split() if "://" in link or os.path.exists(link)]
    variables = {PIP_AS_UV[name]: " ".join(value.split()) for name, value in settings.items()}
    if links:
        variables["UV_FIND_LINKS"] = ",".join(links)
    if "REQUESTS_CA_BUNDLE" in os.environ:
        variables.setdefault("SSL_CERT_FILE", os.environ["REQUESTS_CA_BUNDLE"])
    return variables


def run(command: list[str], variables: dict[str, str]) -> None:
    code = subprocess.call(command, env={**os.environ, **variables})
    if code != 0:
        sys.exit(code if code > 0 else 128 - code)


def with_uv(uv: str, build: dict[str, Any], pip: dict[str, str], toml: str) -> None:
    """`pip` holds the settings of pip's that it is to follow."""
    (SCRATCH / "uv.toml").write_text(toml, encoding="utf-8")
    variables = {**pip_as_uv(pip), "UV_CONFIG_FILE": str(SCRATCH / "uv.toml"), "UV_NO_WRAP": "1"}
    if "UV_CACHE_DIR" not in os.environ:
        variables["UV_NO_CACHE"] = "1"
    # pip lets a requirements file name another index, and uv would prefer the worker's.
    for url in INDEX_LINE.findall("".join(build["texts"].values())):
        variables["UV_DEFAULT_INDEX"] = variables["UV_INDEX_URL"] = os.path.expandvars(url)
    run([uv, "venv", "--quiet", "--no-project", "--python", PYTHON, build["venv"]], variables)
    options = ["--python", build["venv"] + "/bin/python", "--compile-bytecode"]
    options += ["--no-index"] if "no-index" in pip else []
    run([uv, "pip", "install", *options, "--requirement=" + build["first"]], variables)


def with_pip(build: dict[str, Any], pip: dict[str, str]) -> None:
    if importlib.util.find_spec("ensurepip") is None:
        sys.exit(f"error: {PYTHON} has no ensurepip: install that (python3-venv on Debian) or uv on the worker")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        del os.environ[name]
    variables = {"PIP_" + name.upper().replace("-", "_"): value for name, value in pip.items()}
    variables["PIP_CONFIG_FILE"] = os.devnull
    # With -I, no file of the workflow's can stand in for a module.
    run([PYTHON, "-I", "-m", "venv", "--without-pip", build["venv"]], {})
    # venv would do this too, but would not say why it failed.
    ensurepip = [build["venv"] + "/bin/python", "-I", "-m", "ensurepip"]
    ensured = subprocess.run([*ensurepip, "--default-pip"], capture_output=True, check=False)
    if ensured.returncode != 0:
        sys.stdout.buffer.write(ensured.stdout + ensured.stderr)
        sys.exit("error: pip could not be put into the environment")
    options = ["--compile", "--no-input", "--disable-pip-version-check", "--progress-bar=off"]
    options += [] if "cache-dir" in pip else ["--no-cache-dir"]
    command = [build["venv"] + "/bin/python", "-I", "-u", "-m", "pip", "install"]
    run([*command, *options, "--requirement=" + build["first"]], variables)


def install(build: dict[str, Any], pip: dict[str, str], toml: str, netrc: str | None) -> None:
    SCRATCH.chmod(0o700)
    for path, text in build["texts"].items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, encoding="utf-8")
    os.environ["TMPDIR"] = str(SCRATCH)
    if not build["keeps_downloads"]:
        os.environ.pop("UV_CACHE_DIR", None)
        pip.pop("cache-dir", None)
    if netrc is not None:
        (SCRATCH / "netrc").write_text(netrc, encoding="utf-8")
        os.environ["NETRC"] = str(SCRATCH / "netrc")

    uv, began = shutil.which("uv"), time.monotonic()
    only_pip_has = sorted(pip.keys() - PIP_AS_UV.keys() - PIP_INCIDENTAL - {"no-index"})
    doing = f"installing the requirements for Python {platform.python_version()}"
    if uv and (uv_sources(toml) or not only_pip_has):
        say(f"{doing} with uv")
        with_uv(uv, build, {} if uv_sources(toml) else pip, toml)
    elif uv_sources(toml) and pip.keys().isdisjoint(PIP_SOURCES):
        sys.exit("error: the worker's index is set only for uv, which is not on its PATH")
    else:
        say(f"{doing} with pip" + (f", since uv would not follow its setting {only_pip_has[0]}" if uv else ""))
        with_pip(build, pip)
    say(f"installed the requirements in {time.monotonic() - began:.1f}s")


def main() -> None:
    given = json.loads(Path(os.environ.pop("PORPOISE_INPUT")).read_bytes())
    output, files = Path(os.environ.pop("PORPOISE_OUTPUT")), given["settings"]
    pip, toml = pip_settings(files), uv_toml(files)
    if given["build"] is None:
        output.write_text(f"identity={identity(pip, toml)}\n")
    else:
        install(given["build"], pip, toml, files["netrc"])


if __name__ == "__main__":
    main()
