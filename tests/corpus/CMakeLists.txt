add_test(NAME corpus COMMAND ${SMALT_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/check.py ${CMAKE_CURRENT_SOURCE_DIR}/cases
                             --seed 1 --run "'$<TARGET_FILE:smalt_command>' run {} --device emulator")
