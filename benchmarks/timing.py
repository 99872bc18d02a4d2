"""Timing calls and whole processes, and printing the results."""

import subprocess
import sys
import time

# A child inherits its parent's peak memory, so a small process starts and measures it.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def race(contenders, rounds):
    """The best seconds of each. They take turns, so that a slow spell hits them all."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, call in contenders.items():
            started = time.perf_counter()
            measured = call()
            seconds = measured.seconds if isinstance(measured, Process) else None
            best[name] = min(best[name], seconds or time.perf_counter() - started)
    return best


class Process:
    """Runs a command to its end, after removing the output that it is going to write."""

    def __init__(self, *command, output=None):
        if output:
            output.unlink(missing_ok=True)
        launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
        done = subprocess.run(launch, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{command} failed:\n{done.stderr}")
        seconds, peak = done.stdout.split()
        self.seconds = float(seconds)
        self.megabytes = int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6


def print_heading():
    print("| work | evtools | peer | result | target |\n| --- | --- | --- | --- | --- |")


def print_row(work, ours, peer="", result="", target="", met=True):
    print(
        f"| {work} | {ours} | {peer} | {result} | {target}{'' if met else ' MISSED'} |", flush=True
    )


def print_ratio(work, best, target=None, n_events=None):
    """Compare evtools with the fastest other contender."""
    ours = best["evtools"]
    peer = min((name for name in best if name != "evtools"), key=best.get)

    def shown(seconds):
        return f"{n_events / seconds / 1e6:.0f} Mev/s" if n_events else f"{seconds:.2f} s"

    ratio = best[peer] / ours
    goal = f"{target}x" if target else ""
    met = ratio >= (target or 0)
    print_row(work, shown(ours), f"{peer} {shown(best[peer])}", f"{ratio:.1f}x", goal, met)
