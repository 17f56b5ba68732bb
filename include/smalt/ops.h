#pragma once

// The kernel library. docs/library.md is the reference.

#include <smalt/ops/attention.h>
#include <smalt/ops/products.h>
#include <smalt/ops/rows.h>
#include <smalt/ops/structured.h>
