"""`torchbisect support`: the releases of one package on which a workload passes."""

from __future__ import annotations

from torchbisect.cli.commands.loading import load_workload, require_command, with_default_project
from torchbisect.cli.commands.planning import release_range
from torchbisect.cli.commands.resources import Resources
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.model.result import Result
from torchbisect.options import Options
from torchbisect.report.outputs import Outputs
from torchbisect.report.progress_lines import telling_runs
from torchbisect.report.support_result import support_result
from torchbisect.run.journal import Journal, identity
from torchbisect.run.lab import Lab
from torchbisect.search.loop import drive
from torchbisect.search.question import question_for
from torchbisect.search.support import SupportSearch
from torchbisect.workload import on_device


def find_support(reference: str, options: Options, progress: Progress, outputs: Outputs) -> Result:
    """On Ctrl-C the result is partial, and marked as interrupted."""
    options = with_default_project(options.checked())
    if len(options.device) > 1:
        raise InputError("`torchbisect support` runs on one device.", "Give --device once.")
    with Resources(options, progress) as resources:
        workload = resources.in_project(load_workload(reference, options))
        outputs = outputs.with_report_for(workload.name)
        outputs.check(filter(None, (reference, *options.requirements)), workload)
        device, held = (options.device or [workload.device])[0], resources.dependencies
        if options.device:
            workload = on_device(workload, device)
        machine, releases = release_range(
            resources, options, held, workload, device, wheels_only=True
        )
        search = SupportSearch(releases.versions, question_for(options))
        search.evidence.record_skips(releases.skips)
        name = identity(workload, options, device, ["support", *releases.identity])
        journal = Journal(resources.cache.journals, name)
        lab = Lab(resources.queue, options, workload, device, releases.candidate, journal)
        try:
            drive(search, lab, telling_runs(lab))
            require_command([run for _, run in search.evidence.log], options.package)
            interrupted = False
        except KeyboardInterrupt:
            interrupted = True
            search.next()
    result = support_result(search, lab, releases, machine, reference, interrupted=interrupted)
    outputs.write(result)
    journal.close(finished=not interrupted)
    return result
