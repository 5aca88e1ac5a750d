"""Values, from one function's result to the next one's argument."""

import json
import os
import random
import tempfile
import unittest
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from unittest.mock import patch

from porpoise import task
from porpoise._results import publish
from porpoise._values import INLINE_BYTES, ITEMS, decode, node

try:
    import numpy
    import pandas
except ImportError:
    pandas = None

LEAVES = [None, True, 1, 2**70, 1.0, float("nan"), "a", "é", "\udcff", "$porpoise", "$artifact", "value", b"b"]
LEAVES += [date(2026, 1, 2), timedelta(microseconds=-1), Decimal("0.10"), Fraction(1, 3), (1, 2)]


def generated(rng, depth):
    kind = rng.choice(["leaf", list, tuple, dict, dict] if depth else ["leaf"])
    if kind == "leaf":
        return rng.choice(LEAVES)
    elements = [generated(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {rng.choice(LEAVES): element for element in elements} if kind is dict else kind(elements)


class Values(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        variables = patch.dict(os.environ, PORPOISE_FILES=folder.name)
        variables.start()
        self.addCleanup(variables.stop)

    def sent(self, value, uses=(), width=1):
        """Its output, after the strict JSON that it must be."""
        text = json.dumps(publish(value, uses, width), allow_nan=False, ensure_ascii=False).encode()
        self.assertLess(len(text), 1 << 20)
        return json.loads(text)

    def artifacts(self):
        return list(self.folder.glob(".porpoise/values/*"))

    def test_generated_values_arrive_as_they_left(self):
        rng = random.Random(1)
        for _ in range(500):
            value = generated(rng, 4)
            self.assertEqual(repr(decode(self.sent(value))), repr(value))

    def test_small_json_is_itself_and_touches_no_file(self):
        value = {"rows": [1, 2.5, None, "é"], "$ref": {"$artifact": "x"}}
        self.assertIs(task(lambda: value).run(), value)
        self.sent([(1, 2), {3}, datetime(2026, 1, 2, tzinfo=timezone.utc), 2**64])
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_large_value_is_an_artifact_however_few_characters_it_has(self):
        for value in ["x" * INLINE_BYTES, "\0" * 200_000, "🐬" * 100_000, [0] * 100_000, 10**5000]:
            output = self.sent(value)
            self.assertIn("$artifact", output)
            self.assertTrue(decode(output) == value)

    def test_a_value_that_holds_itself_still_does(self):
        value = [1]
        value += [value, value]
        arrived = decode(self.sent(value))
        self.assertIs(arrived[1], arrived)

    def test_what_cannot_be_pickled_is_refused_with_its_type(self):
        self.assertRaisesRegex(TypeError, "of type generator, cannot be passed on", self.sent, (n for n in [1]))

    def test_the_results_of_a_wide_map_leave_room_for_each_other(self):
        self.assertEqual(self.sent("x" * 2000, width=1000), "x" * 2000)
        self.assertIn("$artifact", self.sent("x" * 2000, width=10_000))

    def test_a_long_list_is_paged_within_the_limit_on_artifacts(self):
        for elements, files in [(list(range(100_000)), 0), ([Fraction(n, 7) for n in range(2500)], 834)]:
            output = self.sent(elements, [("items", [])])
            paged = output[ITEMS]
            self.assertEqual((paged["length"], len(self.artifacts())), (len(elements), files))
            for index in [0, 1, 1234, len(elements) - 1]:
                page = paged["pages"][index // paged["size"]]
                self.assertEqual(decode(node("element", page, index=index)), elements[index])
            self.assertEqual(decode(output), elements)

    def test_the_gateway_is_given_the_parts_that_it_reads(self):
        value = {"day": date(2026, 1, 2), "pair": (1, Decimal("2.50")), "blob": b""}
        output = self.sent(value, [("json", ["day"]), ("json", ["pair"]), ("truth", ["blob"]), ("json", ["absent"])])
        parts = [part for key, part in output.items() if key.startswith(("$porpoise.json", "$porpoise.truth"))]
        self.assertEqual(parts, ["2026-01-02", [1, "2.50"], False])
        self.assertEqual(decode(output), value)
        self.assertRaisesRegex(TypeError, r"`result\['blob'\]`.*a bytes", self.sent, value, [("json", ["blob"])])
        self.assertRaisesRegex(TypeError, "a str and not a list", self.sent, "abc", [("items", [])])
        self.assertRaisesRegex(TypeError, "plain JSON", self.sent, (1,), [("plain", [])])

    def test_a_missing_part_is_named(self):
        lookup = node("lookup", {"a": [1]}, path=[["a"], 1])
        self.assertRaisesRegex(LookupError, r"`result\.a\[1\]`.*IndexError", decode, lookup)

    def test_data_is_never_looked_into(self):
        forged = [self.sent(Fraction(1, 3))]
        self.assertIs(decode(node("data", forged)), forged)
        self.assertEqual(decode(self.sent(forged)), forged)

    @unittest.skipUnless(pandas, "NOT RUN: pandas is not installed")
    def test_frames_and_numpy_values_keep_their_types(self):
        frame = pandas.DataFrame({"b": pandas.Categorical(["x"]), "a": pandas.to_datetime(["2026-01-02"])})
        pandas.testing.assert_frame_equal(decode(self.sent({"frames": [frame]}))["frames"][0], frame)
        for value in [numpy.float64(1.5), numpy.int8(1), numpy.arange(3), frame["a"][0]]:
            self.assertEqual(repr(decode(self.sent(value))), repr(value))
        self.assertEqual(self.sent(numpy.int64(3), [("json", [])])["$porpoise.json"], 3)
