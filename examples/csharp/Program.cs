// Sends each row of a simulated shift to the service, in place of a controller:
//     dotnet run -- http://127.0.0.1:8000 ../line/simulated_shift.csv
using System.Globalization;
using Microsoft.VisualBasic.FileIO;
using Spr;

if (args is not [var url, var tablePath])
{
    Console.Error.WriteLine("usage: StationClient URL TABLE.csv");
    return 2;
}

using var client = new StationClient(new Uri(url), Environment.GetEnvironmentVariable("SPR_TOKEN"));
using var table = new TextFieldParser(tablePath) { Delimiters = [","] };
var headings = table.ReadFields() ?? [];
while (table.ReadFields() is { } cells)
{
    var row = headings.Zip(cells).ToDictionary();
    var scaleKn = ParseNumber(row["force_scale_kn"]);
    var forcesKn = row["force_curve"].Split(' ').Select(count => scaleKn * ParseNumber(count)).ToArray();
    var joint = new SetJoint(row["id"], row["joint"], forcesKn, ParseNumber(row["stroke_step_mm"]))
    {
        StackMm = ParseGauge(row["stack_mm"]),
        RivetLengthMm = ParseGauge(row["rivet_length_mm"]),
        HeadHeightMm = ParseGauge(row["head_height_mm"]),
        Metadata = new() { ["gun"] = "G1" },
    };
    var judgement = await client.JudgeAsync(joint);
    var action = judgement.IsOk ? "release" : "hold";
    Console.WriteLine($"{joint.Id} {judgement.Verdict} {action} {string.Join("; ", [.. judgement.Reasons, .. judgement.Drift])}");
}
return 0;

static double ParseNumber(string text) => double.Parse(text, CultureInfo.InvariantCulture);
static double? ParseGauge(string text) => text == "" ? null : ParseNumber(text);
