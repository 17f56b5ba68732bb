// The tuner and the timeline.

#include "python/arrays.h"
#include "python/exposed.h"

namespace smalt::python {
namespace {

/// `function`, for any thread to call. The tuner drops a candidate for an `Error`, and stops for anything
/// else.
std::function<void(std::span<const Tensor>)> runner_of(nb::handle function) {
  return [function](std::span<const Tensor> tensors) {
    const nb::gil_scoped_acquire gil;
    nb::list arguments;
    for (const Tensor& tensor : tensors) arguments.append(PythonTensor{tensor});
    try {
      function(*arguments);
    } catch (const nb::python_error& raised) {
      if (!raised.matches(nb::module_::import_("smalt").attr("Error"))) throw;
      const auto text = [&](const char* field) { return nb::cast<std::string>(raised.value().attr(field)); };
      for (auto code = static_cast<int>(ErrorCode::internal); code >= 0; --code) {
        if (name_of(static_cast<ErrorCode>(code)) == text("code"))
          throw Error(static_cast<ErrorCode>(code), text("place"), text("message"), text("fix"));
      }
      throw;
    }
  };
}

size_t tune_functions(const std::vector<std::pair<std::string, nb::callable>>& functions,
                      const nb::list& given, nb::handle reference, std::optional<double> tolerance,
                      nb::handle on_trial, nb::handle target) {
  Arrays arrays(target, nb::none(), given.size());
  std::vector<Tensor> tensors;
  for (nb::handle each : given) tensors.push_back(arrays.add(each));
  std::vector<Candidate> candidates;
  candidates.reserve(functions.size());
  for (const auto& [name, function] : functions) candidates.push_back({name, runner_of(function)});
  TuneOptions options{.tolerance = tolerance};
  if (!reference.is_none()) options.reference = runner_of(reference);
  if (!on_trial.is_none()) {
    options.on_trial = [on_trial](const Trial& trial, size_t /*settled*/, size_t /*total*/) {
      const nb::gil_scoped_acquire gil;
      on_trial(nb::cast(trial, nb::rv_policy::copy));
    };
  }
  const nb::gil_scoped_release released;
  return tune(candidates, tensors, options, {}).winner;
}

}  // namespace

void bind_tuning(nb::module_& module) {
  nb::class_<Trial>(module, "Trial", "What became of one candidate of a tuning.")
      .def_ro("name", &Trial::name)
      .def_ro("seconds", &Trial::seconds, "None if it was dropped.")
      .def_ro("why_dropped", &Trial::why_dropped);
  module.def("_tune", &tune_functions, "functions"_a, "arrays"_a, "reference"_a.none(), "tolerance"_a.none(),
             "on_trial"_a.none(), "target"_a.none());

  module.def("_mark_region",
             [](std::string_view name, bool is_start) { detail::mark_region(name, is_start, here()); });
  struct PythonTimeline {
    std::optional<Timeline> recording{std::in_place};
  };
  nb::class_<PythonTimeline>(module, "_Timeline")
      .def(nb::init())
      .def("save",
           [](PythonTimeline& self, const nb::bytes& path) {
             if (self.recording) self.recording->save({path.c_str(), path.size()});
           })
      .def("stop", [](PythonTimeline& self) { self.recording.reset(); });
}

}  // namespace smalt::python
