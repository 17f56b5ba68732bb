#pragma once

// Everything needed to write a kernel and call it.

#include <smalt/kernel.h>
#include <smalt/math.h>
#include <smalt/ops.h>
