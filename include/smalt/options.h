#pragma once

// Small choices that operations of the language take.

#include <cstdint>

namespace smalt {

/// How a cast of a float rounds.
enum class Rounding : uint8_t { nearest_even, toward_zero, upward, downward };

/// A hint for the L2 cache: evict these lines first (read once), or last (read again soon).
enum class Cache : uint8_t { normal, evict_first, evict_last };

enum class Atomic : uint8_t { add, minimum, maximum, bit_and, bit_or, bit_xor, exchange, compare_exchange };

/// What an atomic operation or a scalar access orders, among all threads of the device.
enum class Ordering : uint8_t { relaxed, acquire, release, acquire_release };

}  // namespace smalt
