smalt_component(ir SOURCES builder.cpp ir.cpp printer.cpp verifier.cpp USES layout)
