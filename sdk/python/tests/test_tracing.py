"""Tasks as plain functions, and what a trace makes of them or refuses."""

import asyncio
import inspect
import json
import unittest
from contextvars import copy_context
from datetime import datetime, timedelta, timezone
from pathlib import Path

from porpoise import TraceError, _keys, branch, concat, run, shell, task, workflow
from porpoise._context import loading
from porpoise._document import lines
from porpoise._trace import trace


@task(retry=3)
def scale(number, by=2):
    """Multiplies."""
    return number * by


@task
async def fetch(number):
    return number + 1


def traced(function):
    graph, entries = trace(workflow(function))
    return graph.steps, "\n".join(line for line, _ in lines(entries))


class Outside(unittest.TestCase):
    def test_a_task_is_its_function(self):
        self.assertEqual((scale(2), scale.options(retry=1)(2, by=5), asyncio.run(fetch(1))), (4, 10, 2))
        self.assertEqual((scale.__name__, scale.__doc__), ("scale", "Multiplies."))
        self.assertEqual(list(inspect.signature(scale).parameters), ["number", "by"])

    def test_map_gives_the_item_to_the_first_argument_that_is_free(self):
        self.assertEqual(scale.map(["a", "b"], 3), ["aaa", "bbb"])
        self.assertEqual(scale.map([1, 2], number="a"), ["a", "aa"])
        self.assertEqual(asyncio.run(fetch.map([1, 2])), [2, 3])

    def test_a_workflow_runs_its_tasks(self):
        @workflow
        def flow(n):
            return branch(fetch(n) > 2, lambda: scale.map(fetch.map([n])), lambda: concat("n=", n))

        self.assertEqual((flow(1), flow(2)), ("n=1", [6]))
        self.assertRaisesRegex(TraceError, "only while a workflow is traced", shell, "true")


class Inside(unittest.TestCase):
    def test_names_are_distinct_and_keys_can_be_overridden(self):
        def flow():
            first = scale.options(name="scale_2", retry=0, timeout=timedelta(seconds=1.5))(1)
            scale(scale({"in": [first]}))

        steps, text = traced(flow)
        needs = {name: list(step.needs) for name, step in steps.items()}
        self.assertEqual(needs, {"scale_2": [], "scale": ["scale_2"], "scale_3": ["scale"]})
        self.assertEqual([step.entries["retry"].value for step in steps.values()], [0, 3, 3])
        self.assertIn('timeout: "1.5s"', text)

    def test_the_result_of_a_task_that_may_skip_itself_has_a_fallback(self):
        def own():
            scale(scale.options(skip_code=99)(1))

        def plain():
            scale(scale(1))

        fallback = "tasks.scale.outputs.result | default(none)"
        self.assertIn(fallback, traced(own)[1])
        self.assertNotIn(fallback, traced(plain)[1])
        entries = trace(workflow(defaults={"skip_code": 99})(plain))[1]
        self.assertIn(fallback, "".join(line for line, _ in lines(entries)))

    def test_a_literal_is_stored_as_it_was_at_the_call(self):
        def flow():
            numbers = [1]
            scale(numbers)
            numbers.append(2)

        self.assertIn("number: [1]", traced(flow)[1])

    def test_a_future_that_is_used_as_a_value_says_what_to_write(self):
        for misuse, advice in [
            ("1 if it else 2", "branch"),
            ("it > 1 and it < 3", "`&`"),
            ("max(it, 1)", "branch"),
            ("a, b = it", r"values\[0\]"),
            ("sum(it)", "map"),
            ("len(it)", "length"),
            ("range(it)", "pass it to a task"),
            ("1 in it", "pass it to a task"),
            ("2 * it", "pass it to a task"),
            ("scale(it | {'a': 1})", "combine them there"),
            ("it.upper()", "pass it to a task"),
            ("it[1:]", "pass it to a task"),
            ("{1: 2}[it]", "pass it to a task"),
            ("f'{it:>3}'", "concat"),
            ("'a' + it", "concat"),
            ("scale(f'{it!r}')", "concat"),
            ("branch(it, scale(1), scale(2))", "lambda"),
            ("it >> scale", r"first\(\) >> second\(\)"),
            ("scale([scale(n) for n in range(65)])", "map"),
            ("scale.map('abc')", "in a list"),
            ("scale(lambda: 1)", "inside the task"),
            ("shell('true', env={'A': b''})", "more than JSON"),
            ("scale.options(name='x-1')(1)", "does not start"),
        ]:
            with self.subTest(misuse), self.assertRaises(TraceError) as raised:
                traced(self.running(misuse))
            self.assertRegex(raised.exception.help, advice, misuse)

    @staticmethod
    def running(code):
        return lambda: exec(code, {**globals(), "it": scale(1)})  # noqa: S102

    def test_a_result_stays_inside_its_branch(self):
        def flow(wanted: bool):
            kept = []
            branch(wanted, lambda: kept.append(scale(1)))
            scale(kept[0])

        self.assertRaisesRegex(TraceError, "`scale` is used outside its branch", traced, flow)

    def test_a_task_cannot_capture_a_future(self):
        def flow(day: str):
            task(lambda: day)()

        self.assertRaisesRegex(TraceError, "uses `day` of the function around it", traced, flow)

    def test_workflows_made_in_a_loop_cannot_share_its_variable(self):
        def first(source):
            names, context = {**globals(), "made": []}, copy_context()
            context.run(loading.set, True)
            context.run(exec, source, names)
            return "\n".join(line for line, _ in lines(trace(names["made"][0])[1]))

        looped = "for region in 'ab': made.append(workflow(lambda: branch(True, lambda: scale(region))))"
        self.assertRaisesRegex(TraceError, "the last `region`", first, looped)
        called = "def make(region): return workflow(lambda: scale(region))\nfor region in 'ab': made += [make(region)]"
        self.assertIn('number: "a"', first(called))
        self.assertIn("number: 2", first("size = 1\nmade.append(workflow(lambda: scale(size)))\nsize = 2"))

    def test_a_time_is_not_compared_as_text(self):
        def flow():
            branch(run.time == datetime(2026, 1, 1, tzinfo=timezone.utc), lambda: scale(1))

        self.assertRaisesRegex(TraceError, "`run.time` would be compared as text", traced, flow)

    def test_a_param_must_be_something_that_a_start_can_give(self):
        def flow(raw: bytes): ...

        self.assertRaisesRegex(TraceError, "the param `raw`.*bytes", traced, flow)


class Keys(unittest.TestCase):
    def test_type_checkers_know_every_key_of_the_format(self):
        schema = json.loads((Path(__file__).parents[3] / "schema/workflow.schema.json").read_bytes())
        self.assertEqual(set(_keys.WorkflowKeys.__annotations__), set(schema["properties"]) - {"tasks", "outputs", "state"})
        # The types come first, and are not given as keys.
        keys = list(schema["definitions"]["Task"]["properties"])
        known = {key.rstrip("_") for key in _keys.TaskKeys.__annotations__} - {"name", "limit"}
        self.assertEqual(known, set(keys[keys.index("description") :]))
