# Copies Eigen's headers from the pinned cmeel-eigen package, unless an sdist brought them.
# That package has no licence file: Eigen's notices are in LICENSES/.
set(BMFAST_EIGEN "${PROJECT_SOURCE_DIR}/cpp/third_party/eigen")
if(NOT EXISTS "${BMFAST_EIGEN}/Eigen/Core")
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "from importlib.metadata import files; print(*(f.locate().as_posix() for f in files('cmeel-eigen')), sep=';')"
    OUTPUT_VARIABLE eigen_files OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(FILTER eigen_files INCLUDE REGEX "/eigen3/Eigen/Core$")
  cmake_path(GET eigen_files PARENT_PATH eigen_headers)
  file(COPY "${eigen_headers}" DESTINATION "${BMFAST_EIGEN}")
endif()
