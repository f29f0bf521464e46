using System.Net.Http.Json;
using System.Text.Json;
using System.Text.Json.Serialization;

namespace Spr;

/// <summary>The readings of one rivet, in mm and kN. <paramref name="Joint"/> is the id of its recipe.</summary>
/// <param name="Id">Must be unique in the journal. It makes a retry return the stored judgement.</param>
public sealed record SetJoint(string Id, string Joint, double[] ForceCurve, double StrokeStepMm)
{
    public double? StackMm { get; init; }
    public double? RivetLengthMm { get; init; }
    public double? HeadHeightMm { get; init; }
    public Dictionary<string, string>? Metadata { get; init; }
}

public sealed record Judgement(string Verdict, string[] Reasons, string[] Drift)
{
    /// <summary>Release a joint only if this is true.</summary>
    public bool IsOk => Verdict == "OK";
}

/// <summary>A client of <c>spr serve</c>. Create one, and use it for all joints.</summary>
public sealed class StationClient(Uri serviceUrl, string? token) : IDisposable
{
    private const int MaxAttempts = 3;
    private static readonly TimeSpan RetryDelay = TimeSpan.FromMilliseconds(500);
    private static readonly JsonSerializerOptions JsonOptions = new()
    {
        PropertyNamingPolicy = JsonNamingPolicy.SnakeCaseLower,
        DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull,
        RespectNullableAnnotations = true,
        RespectRequiredConstructorParameters = true,
    };

    private readonly HttpClient _http = new(new SocketsHttpHandler { UseProxy = false })
    {
        BaseAddress = serviceUrl,
        Timeout = TimeSpan.FromSeconds(2),
        DefaultRequestHeaders = { Authorization = token is null ? null : new("Bearer", token) },
    };

    /// <summary>Returns the service's judgement, or NOT_DECIDABLE with the cause if there is none.</summary>
    public async Task<Judgement> JudgeAsync(SetJoint joint)
    {
        for (var attempt = 1; ; attempt++)
        {
            try
            {
                return await PostJointAsync(joint);
            }
            catch (Exception error) when (attempt < MaxAttempts && IsTransient(error))
            {
                await Task.Delay(RetryDelay);
            }
            // The serializer raises ArgumentException for a reading that is NaN.
            catch (Exception error) when (error is HttpRequestException or TaskCanceledException or JsonException or ArgumentException)
            {
                return new Judgement("NOT_DECIDABLE", [error.Message], []);
            }
        }
    }

    public void Dispose() => _http.Dispose();

    private static bool IsTransient(Exception error) =>
        error is TaskCanceledException or HttpRequestException { StatusCode: null or System.Net.HttpStatusCode.ServiceUnavailable };

    private async Task<Judgement> PostJointAsync(SetJoint joint)
    {
        using var body = new StringContent(JsonSerializer.Serialize(joint, JsonOptions), null, "application/json");
        using var response = await _http.PostAsync("monitor", body);
        if (response.StatusCode != System.Net.HttpStatusCode.OK)
        {
            var message = $"status {(int)response.StatusCode}: {await response.Content.ReadAsStringAsync()}";
            throw new HttpRequestException(message, null, response.StatusCode);
        }
        return await response.Content.ReadFromJsonAsync<Judgement>(JsonOptions) ?? throw new JsonException("the reply is null");
    }
}
