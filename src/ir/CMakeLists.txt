smalt_component(ir SOURCES builder.cpp ir.cpp launch_plan.cpp operand_rules.cpp printer.cpp tma.cpp verifier.cpp view.cpp USES layout)
