#Requires -RunAsAdministrator
# Registers run_station.cmd in this directory as a task that starts with Windows, and starts it.
$ErrorActionPreference = 'Stop'
$localService = 'S-1-5-19'

$dataDirectory = New-Item -ItemType Directory -Force -Path (Join-Path $PSScriptRoot 'data')
icacls $dataDirectory.FullName /grant "*${localService}:(OI)(CI)M"
if ($LASTEXITCODE) { throw "icacls failed with status $LASTEXITCODE" }

$task = @{
    TaskName  = 'spr'
    Action    = New-ScheduledTaskAction -Execute (Join-Path $PSScriptRoot 'run_station.cmd')
    Trigger   = New-ScheduledTaskTrigger -AtStartup
    Principal = New-ScheduledTaskPrincipal -UserId $localService -LogonType ServiceAccount
    # By default a task has a low priority, and is stopped after three days or on battery power.
    Settings  = New-ScheduledTaskSettingsSet -ExecutionTimeLimit ([TimeSpan]::Zero) -Priority 4 -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries
}
Register-ScheduledTask @task -Force | Start-ScheduledTask
