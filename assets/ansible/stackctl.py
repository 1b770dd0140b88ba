"""Tells stackctl what a playbook did.

STACKCTL_ANSIBLE_REQUEST names a JSON file that says where the report goes and which inputs are secret. The report is
written with the final statistics, so a run that was cut short leaves none.
"""

from __future__ import annotations

import atexit
import functools
import json
import operator
import os
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import jinja2
from ansible import context
from ansible.executor.stats import AggregateStats
from ansible.plugins.callback import CallbackBase
from ansible.utils.vars import merge_hash
from jinja2 import nodes

DOCUMENTATION = """
name: stackctl
type: aggregate
short_description: Reports tasks and outputs to stackctl
description: Loaded by stackctl for the playbooks that it runs.
"""

INCLUDES = {"include_tasks", "include_role"}
VOLATILE_FILTERS = {"random", "random_mac", "shuffle", "password_hash", "strftime", "vault", "fileglob", "realpath"}
INVENTORY_VARIABLES = {"ansible_host", "ansible_port", "ansible_user"}


class Origin(NamedTuple):
    """What a value is computed from."""

    secret: bool = False
    # Something that a real run may find otherwise than check mode does: a result, a fact, a lookup.
    volatile: bool = False
    # The result of a task that check mode could not judge.
    unjudged: bool = False


def join(origins):
    return Origin(*map(any, zip(Origin(), *origins)))


def short_name(name):
    return name.rpartition(".")[2]


def references(node):
    """The variables that a template reads, as paths such as ["db", "password"]. None stands for something volatile."""
    path = []
    while isinstance(node, nodes.Getattr) or (isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const)):
        path.insert(0, node.attr if isinstance(node, nodes.Getattr) else str(node.arg.value))
        node = node.node
    if isinstance(node, nodes.Name):
        yield [node.name, *path]
        return
    yield from (["", step] for step in path)
    if isinstance(node, nodes.Filter) and short_name(node.name) in VOLATILE_FILTERS:
        yield None
    for child in node.iter_child_nodes():
        for found in references(child):
            # In `db.get("password")`, the last step is a method and not a key.
            is_method = isinstance(node, nodes.Call) and child is node.node and found and len(found) > 1
            yield found[:-1] if is_method else found


class Tracer:
    """Follows templates back through variables, without running them."""

    def __init__(self, inputs, secret_paths):
        self.inputs = set(inputs)
        self.secret_paths = secret_paths
        self.made = {}

    def remember(self, name, origin):
        self.made[name] = join([self.made.get(name, Origin()), origin, Origin(volatile=True)])

    def trace(self, value, variables, seen=frozenset()):
        if isinstance(value, Mapping):
            value = list(value.values())
        if isinstance(value, list):
            return join(self.trace(item, variables, seen) for item in value)
        if not isinstance(value, str) or "{" not in value:
            return Origin()
        try:
            paths = list(references(jinja2.Environment(extensions=["jinja2.ext.do"]).parse(value)))
        except jinja2.TemplateSyntaxError:
            return Origin(volatile=True)
        return join(self.trace_path(path, variables, seen) for path in paths)

    def trace_path(self, path, variables, seen):
        if path is None:
            return Origin(volatile=True)
        name = path[0]
        if name in self.inputs:
            return Origin(secret=any(all(map(operator.eq, path, secret)) for secret in self.secret_paths))
        if name in ("", "hostvars", "vars"):
            named = (self.trace_path([step], {}, seen) for step in path[1:] if step in self.made or step in self.inputs)
            return join([Origin(volatile=name != ""), *named])
        if name in self.made:
            return self.made[name]
        is_fact = name in variables.get("ansible_facts", {}) or name.startswith("ansible_")
        if name in seen or name not in variables or (is_fact and name not in INVENTORY_VARIABLES):
            return Origin(volatile=True)
        return self.trace(variables[name], variables, seen | {name})


class Setting(NamedTuple):
    """One host's value for an output."""

    order: int
    host: str
    value: object
    per_host: bool
    # None where the task does not say.
    aggregate: bool | None


def combine(settings):
    """Ansible adds up what hosts set, so that two would double a URL. Here only `aggregate: true` does that."""
    last, *rest = sorted(settings, key=lambda setting: setting[:2])
    value = last.value
    for setting in rest:
        if isinstance(value, Mapping) and isinstance(setting.value, Mapping) and setting.aggregate is not False:
            value = merge_hash(value, setting.value)
        elif setting.aggregate:
            value = value + setting.value
        elif setting.order == last.order and setting.host != last.host and setting.value != value:
            raise ValueError("hosts give it different values")
        else:
            value = setting.value
        last = setting
    return value


def output_value(settings):
    hosts = sorted({setting.host for setting in settings if setting.per_host})
    if not hosts:
        return combine(settings)
    return {host: combine([setting for setting in settings if setting.host == host]) for host in hosts}


def own_ssh_connections():
    """A shared connection would let this stack in with another's key, and would outlive the run."""
    # A socket's path may be about 100 characters long.
    folder = tempfile.mkdtemp(prefix="stackctl-", dir=None if len(tempfile.gettempdir()) < 50 else "/tmp")
    os.environ["ANSIBLE_SSH_CONTROL_PATH_DIR"] = folder
    owner = os.getpid()

    @atexit.register
    def close():
        if os.getpid() != owner:
            return
        for socket in os.scandir(folder):
            subprocess.run(["ssh", "-F", os.devnull, "-S", socket.path, "-O", "exit", "host"], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)


def guarded(method):
    """Ansible only warns of a callback that fails, which would leave a report with a hole in it."""

    @functools.wraps(method)
    def call(self, *args, **kwargs):
        try:
            method(self, *args, **kwargs)
        except Exception:
            self.disabled = True
            raise

    return call


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "stackctl"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self):
        super().__init__()
        # Taken out of the environment, so that a playbook which this one starts does not report too.
        request_file = os.environ.pop("STACKCTL_ANSIBLE_REQUEST", None)
        self.disabled = request_file is None
        if self.disabled:
            return
        with open(request_file, encoding="utf-8") as file:
            request = json.load(file)
        self.report_file = request["report"]
        self.tracer = Tracer(request["inputs"], request["secret_paths"])
        self.check = bool(context.CLIARGS["check"])
        self.play = None
        self.order = {}
        self.started = {}
        self.tasks = []
        self.empty_plays = []
        self.settings = defaultdict(list)
        self.origins = defaultdict(Origin)
        self.hidden_outputs = False
        self.unsettled = False
        self.just_set = []

        own_ssh_connections()
        # A no_log result reaches callbacks censored, and the final statistics are already added up.
        AggregateStats.set_custom_stats = lambda _, *stat: self.just_set.append((*stat, False))
        AggregateStats.update_custom_stats = lambda _, *stat: self.just_set.append((*stat, True))
        if request["hide_diffs"]:
            CallbackBase._get_diff = lambda *_: "(diff hidden, because this stack has secrets)\n"

    def v2_playbook_on_play_start(self, play):
        self.play = play

    @guarded
    def v2_playbook_on_no_hosts_matched(self):
        self.empty_plays.append(",".join(map(str, self.play.hosts)))

    @guarded
    def v2_runner_on_start(self, host, task):
        """Only now are a task's arguments still templates."""
        action = short_name(task.action)
        self.order.setdefault(task._uuid, len(self.order))
        matters = self.unsettled or task.register or action in ("set_fact", "set_stats")
        manager = self.play.get_variable_manager()
        variables = manager.get_vars(play=self.play, host=host, task=task) if matters else {}
        condition = self.tracer.trace(["{{ %s }}" % test for test in task.when], variables)
        shared = join([self.tracer.trace(task.loop, variables), condition._replace(secret=False)])
        data = task.args.get("data") if action == "set_stats" else task.args
        parts = data if isinstance(data, Mapping) else {}
        whole = join([shared, self.tracer.trace([task.args, task.environment], variables)])
        if whole.unjudged:
            # It reads a result that only a real run will have, so failing now says nothing about that run.
            task.ignore_errors = True
        self.started[host.name, task._uuid] = {
            "condition": condition._replace(unjudged=condition.unjudged or "ansible_check_mode" in str(task.when)),
            "whole": whole,
            "parts": {key: join([shared, self.tracer.trace(part, variables)]) for key, part in parts.items()},
            "says_aggregate": "aggregate" in task.args,
        }

    def v2_runner_on_ok(self, result):
        self.record(result, "changed" if result.is_changed() else "ok")

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.record(result, "ignored" if ignore_errors else "failed")

    def v2_runner_on_skipped(self, result):
        self.record(result, "skipped")

    def v2_runner_on_unreachable(self, result):
        self.record(result, "unreachable")

    @guarded
    def record(self, result, status):
        # The public names came with ansible-core 2.19.
        prefix = "" if hasattr(result, "host") else "_"
        host, task, data = (getattr(result, prefix + name) for name in ("host", "task", "result"))
        action = short_name(task.action)
        start = self.started.pop((host.name, task._uuid), None)
        if start is None or action == "meta":
            return
        no_log = Origin(secret=bool(data.get("_ansible_no_log") or "censored" in data))
        unjudged = self.check and is_unjudged(status, data, start["condition"])
        own = no_log._replace(unjudged=unjudged)

        if task.register:
            self.tracer.remember(task.register, join([own, start["whole"]]))
        if action == "set_fact":
            for name, origin in start["parts"].items():
                self.tracer.remember(name, join([own, origin]))
        self.record_outputs(host, task, start, no_log)
        # Its condition may come true once the earlier tasks have really run.
        may_run = status == "skipped" and start["condition"].volatile and self.unsettled
        if (unjudged or may_run) and action == "set_stats" and start["parts"] and not any("{" in key for key in start["parts"]):
            for name, origin in start["parts"].items():
                self.origins[name] = join([self.origins[name], origin, no_log, Origin(volatile=True)])
        elif unjudged and action in {"set_stats", *INCLUDES}:
            self.hidden_outputs = True

        # The name as written: filled in, it could hold a secret, or differ from run to run.
        written = task._ds.get("name") if isinstance(getattr(task, "_ds", None), Mapping) else task.name
        role = f"{task._role.get_name()} : " if task._role else ""
        changed = status == "changed" or (status == "ignored" and result.is_changed() and not unjudged)
        self.unsettled |= self.check and (changed or unjudged)
        self.tasks.append(
            {
                "host": host.name,
                "name": f"{role}{written or action}",
                "changed": changed,
                "unjudged": unjudged,
                "gathers_facts": action == "gather_facts",
            }
        )

    def record_outputs(self, host, task, start, no_log):
        just_set, self.just_set = self.just_set, []
        for name, value, owner, aggregate in just_set:
            said = aggregate if start["says_aggregate"] else None
            self.settings[name].append(Setting(self.order[task._uuid], owner or host.name, value, bool(owner), said))
            origin = start["parts"].get(name, start["whole"]._replace(volatile=True))
            self.origins[name] = join([self.origins[name], origin, no_log])

    @guarded
    def v2_playbook_on_stats(self, stats):
        report = {
            "check": self.check,
            "tasks": self.tasks,
            "empty_plays": self.empty_plays,
            "failed": sorted(host for host, count in stats.failures.items() if count),
            "unreachable": sorted(host for host, count in stats.dark.items() if count),
            "hidden_outputs": self.hidden_outputs,
            "outputs": [self.describe_output(name) for name in sorted(self.origins)],
        }
        with open(os.open(self.report_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(report, file)

    def describe_output(self, name):
        origin = self.origins[name]
        output = {"name": name, "secret": origin.secret, "volatile": origin.volatile}
        try:
            if self.settings[name]:
                output["json"] = json.dumps(output_value(self.settings[name]), default=str, allow_nan=False)
        except (TypeError, ValueError) as problem:
            output["problem"] = str(problem)
        return output


def is_unjudged(status, data, condition):
    """Whether check mode left open what a task would do. Only a skip that gives its reason is the playbook's own."""
    if status in ("failed", "ignored", "unreachable") or (status == "skipped" and condition.unjudged):
        return True
    items = data.get("results")
    items = [item for item in items if isinstance(item, Mapping)] if isinstance(items, list) else []
    skipped = [item for item in items if item.get("skipped")] or ([data] if status == "skipped" else [])
    return any("skip_reason" not in item and "skipped_reason" not in item for item in skipped)
