#pragma once

// Python's subscripts, spelt with the language's views and slices.

#include "python/exposed.h"

namespace smalt::python {

Ref subscript(const Ref& ref, nb::handle key);
Value subscript(const Value& tile, nb::handle key);

}  // namespace smalt::python
