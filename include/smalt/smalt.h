#pragma once

// Everything needed to write a kernel and call it.

#include <smalt/assembler.h>
#include <smalt/blackwell.h>
#include <smalt/drawing.h>
#include <smalt/explain.h>
#include <smalt/files.h>
#include <smalt/hardware.h>
#include <smalt/kernel.h>
#include <smalt/math.h>
#include <smalt/ops.h>
#include <smalt/shapes.h>
#include <smalt/timeline.h>
#include <smalt/tuner.h>
