"""What the tests of `function` tasks call."""

# ruff: noqa: B003, SIM115
import asyncio
import contextvars
import ctypes
import hashlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

KEPT = []
MARK = contextvars.ContextVar("mark", default=None)


def site(name):
    return Path(os.environ["site"], name)


def record(*pids):
    with site("pids").open("a") as file:
        file.writelines(f"{each}\n" for each in pids)


def pid():
    return os.getpid()


def echo(value):
    return value


async def echo_later(value):
    return await asyncio.to_thread(echo, value)


class Tools:
    echo = staticmethod(echo)


def text(length):
    return "x" * length


def length(value):
    return len(value)


def evaluate(code):
    return eval(code)


def variable(name):
    return os.environ.get(name)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def read(path):
    return Path(path).read_text()


def write_value(text):
    digest = hashlib.sha256(text.encode()).hexdigest()
    write(f".porpoise/values/{digest}", text)
    return {"$artifact": digest}


def read_value(reference):
    return read(f".porpoise/values/{reference['$artifact']}")


def write_output(line):
    write(os.environ["PORPOISE_OUTPUT"], line)
    return "written"


def read_input():
    return json.loads(read(os.environ["PORPOISE_INPUT"]))


def fail(message):
    raise ValueError(message)


async def fail_later():
    await asyncio.sleep(0)
    fail("later")


def print_everywhere():
    print("print", os.environ["KEY"])
    print("stderr", file=sys.stderr)
    ctypes.CDLL(None).printf(b"C %s\n", os.environb[b"KEY"])
    subprocess.run("echo child $KEY; cat", shell=True, check=True)
    print("no line end", end="")


def hold():
    print("holding")
    record(os.getpid())
    while not site("go").exists():
        time.sleep(0.02)
    return os.getpid()


def be_stubborn():
    """The first time, it becomes three processes that ignore SIGTERM. After that it counts those that remain."""
    if site("pids").exists():
        return sum(Path("/proc", each).exists() for each in site("pids").read_text().split())
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    orphan = subprocess.check_output("setsid sleep 300 > /dev/null & echo $!", shell=True)
    record(os.getpid(), subprocess.Popen(["sleep", "300"]).pid, int(orphan))
    time.sleep(300)


def leave(what):
    if what == "thread":
        threading.Thread(target=time.sleep, args=[300], name="sleeper").start()
    elif what == "child":
        record(subprocess.Popen(["sleep", "300"]).pid)
    elif what == "orphan":
        record(int(subprocess.check_output("setsid sleep 300 > /dev/null & echo $!", shell=True)))
    elif what == "stream":
        sys.stdout = open(os.devnull, "w")
    elif what == "environ":
        os.environ = dict(os.environ)
    elif what == "file":
        KEPT.append(open(os.environ["PORPOISE_OUTPUT"], "a"))
        KEPT[-1].write("buffered=yes")
    elif what == "memory":
        KEPT.append(b"x" * (600 << 20))
    return os.getpid()


async def leave_task():
    KEPT.append(asyncio.create_task(asyncio.sleep(300)))
    return os.getpid()


async def leave_timer():
    asyncio.get_running_loop().call_later(0.05, print, "late")


async def nap(seconds):
    return await asyncio.sleep(seconds, os.getpid())


def close_loop():
    loop = asyncio.get_event_loop()
    loop.run_until_complete(nap(0))
    loop.close()
    return os.getpid()


def be_numbered(number):
    """Most calls are quick and plain. Some of every fifty are not."""
    record(number)
    found = [name for name in os.listdir() if name != "calls.py"]
    print(f"{number}\n" * (9000 if number % 50 == 10 else 1), end="")
    if number % 50 == 20:
        fail(number)
    elif number % 50 == 30:
        os._exit(3)
    elif number % 50 == 40:
        time.sleep(0.1)
    elif number % 50 == 45:
        write("left", "")
    return [os.environ["PORPOISE_TASK"], found]


def square(number):
    return number * number


def use_processes(method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        return pool.map(square, [1, 2, 3])


def disturb():
    os.environ["LEFT"] = "1"
    os.putenv("LEFT_IN_C", "1")
    del os.environ["HOME"]
    os.environ["TZ"] = "JST-9"
    time.tzset()
    MARK.set("left")
    write("left.txt", "")
    write("calls.py", "")
    write(os.environ["PORPOISE_OUTPUT"], "left=1")
    os.umask(0o777)
    os.chdir("/")
    sys.path.append("/left")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.alarm(100)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return os.getpid()


def look():
    print("looked")
    mask = os.umask(0)
    os.umask(mask)
    names = subprocess.check_output("env | cut -d= -f1 | sort", shell=True, text=True).split()
    files = {name: os.path.getsize(name) for name in os.listdir()}
    signals = [signal.getsignal(signal.SIGTERM), signal.alarm(0)]
    return [os.getpid(), sorted(os.environ), names, MARK.get(), files, mask, sys.path, signals, time.tzname]
