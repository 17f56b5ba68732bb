smalt_component(lang SOURCES elementwise.cpp loops.cpp math.cpp mma.cpp operands.cpp references.cpp shapes.cpp trace.cpp USES ir)
