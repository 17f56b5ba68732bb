"""Write the examples of `smalt explain` as C++ tests: catalogue_examples.py SMALT OUTPUT."""

import json
import subprocess
import sys
from pathlib import Path

TEST = """
TEST(Catalogue, {name}) {{
  try {{
    {failing}
    ADD_FAILURE() << "the failing example did not fail";
  }} catch (const Error& error) {{
    EXPECT_EQ(name_of(error.code()), "{code}") << error.what();
  }}
  {mended}
}}
"""

entries = json.loads(subprocess.check_output([sys.argv[1], "--json", "explain"]))
tests = [TEST.format(name=entry["code"].replace("-", "_"), **entry) for entry in entries if entry["code"] != "internal"]
text = "#include <gtest/gtest.h>\n#include <smalt/smalt.h>\n\nusing namespace smalt;\n" + "".join(tests)
output = Path(sys.argv[2])
if not output.exists() or output.read_text() != text:  # Spares a rebuild whenever the command is linked again.
    output.write_text(text)
