import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.sql.Connection;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.SQLWarning;
import java.sql.Savepoint;
import java.sql.Statement;
import java.sql.Timestamp;
import java.sql.Types;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.TimeZone;
import java.util.stream.Collectors;

/**
 * Carries out one attempt's requests on a JDBC connection. They come over the socket that is its standard input.
 *
 * <p>A message is a length, a letter and cells. A cell is null (0), text (t), a number (n), a boolean (b) or bytes
 * (x). Every request ends in K, or in E with a reason.
 *
 * <pre>
 * O url            opens the connection
 * B                begins a transaction; K has a cell if the database has them
 * S sql values...  runs a statement; before K come H (names) and R (a row) for each result, or U (a count)
 * D query          K has the quote for names, and the query's columns
 * P sql places...  the start of an insert, and which of those columns it fills
 * I fields...      inserts rows; if one is refused, K has the first and the last that it can be, and why
 * C                commits
 * </pre>
 */
public final class Host {
    /** Their drivers send a batch row by row or not at all, and most of their tables refuse a transaction. */
    private static final Set<String> QUERY_ENGINES = Set.of("trino", "presto", "hive2", "kyuubi");
    /** Trino's limit on the text of a query is a million characters. */
    private static final int FIELDS_PER_INSERT = 4000;

    private final DataInputStream in = new DataInputStream(new BufferedInputStream(new FileInputStream(FileDescriptor.in)));
    private final DataOutputStream out = new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.in), 1 << 16));
    private final ByteArrayOutputStream answer = new ByteArrayOutputStream();
    private Connection connection;
    private String scheme;
    private boolean inTransaction;
    private volatile Statement running;
    private final List<Column> columns = new ArrayList<>();
    private final List<Column> filled = new ArrayList<>();
    private String insert;

    private static final class Cell {
        final byte kind;
        final String text;

        Cell(ByteBuffer from) {
            kind = from.get();
            byte[] content = new byte[from.getInt()];
            from.get(content);
            text = new String(content, UTF_8);
        }
    }

    private static final class Column {
        final String name;
        final int type;

        Column(ResultSetMetaData all, int number) throws SQLException {
            name = all.getColumnLabel(number);
            int stated = all.getColumnType(number);
            type = stated == Types.BIT && all.getPrecision(number) <= 1 ? Types.BOOLEAN : stated;
        }
    }

    private Host() {}

    public static void main(String[] arguments) {
        // A time without a zone passes through this one, which must skip no hour.
        if (System.getenv("TZ") == null) {
            TimeZone.setDefault(TimeZone.getTimeZone("UTC"));
        }
        Host host = new Host();
        Runtime.getRuntime().addShutdownHook(new Thread(host::cancel));
        try {
            while (true) {
                host.serve();
            }
        } catch (IOException closed) {
            host.cancel();
            host.close();
        }
        System.exit(0);
    }

    private void serve() throws IOException {
        byte[] content = new byte[in.readInt()];
        in.readFully(content);
        ByteBuffer request = ByteBuffer.wrap(content);
        byte kind = request.get();
        List<Cell> cells = new ArrayList<>();
        while (request.hasRemaining()) {
            cells.add(new Cell(request));
        }
        try {
            handle(kind, cells);
            running = null;
            send('K');
        } catch (SQLException | RuntimeException | LinkageError | OutOfMemoryError error) {
            answer.reset();
            add('t', explain(error));
            send('E');
        }
        out.flush();
    }

    private void handle(byte kind, List<Cell> cells) throws SQLException, IOException {
        if (kind == 'O') {
            open(cells.get(0).text);
        } else if (kind == 'B' && !QUERY_ENGINES.contains(scheme) && connection.getMetaData().supportsTransactions()) {
            connection.setAutoCommit(false);
            inTransaction = true;
            add('b', "true");
        } else if (kind == 'S') {
            run(cells.get(0).text, cells.subList(1, cells.size()));
        } else if (kind == 'D') {
            describe(cells.get(0).text);
        } else if (kind == 'P') {
            insert = cells.get(0).text;
            cells.subList(1, cells.size()).forEach(place -> filled.add(columns.get(Integer.parseInt(place.text))));
        } else if (kind == 'I') {
            load(cells);
        } else if (kind == 'C' && inTransaction) {
            connection.commit();
        }
    }

    private void open(String url) throws SQLException {
        scheme = url.split(":")[1].toLowerCase(Locale.ROOT);
        try {
            // Only some of Hive's jars announce their driver.
            Class.forName("org.apache.hive.jdbc.HiveDriver");
        } catch (ClassNotFoundException absent) {
            // The other drivers are found by themselves.
        }
        try {
            DriverManager.getDriver(url);
        } catch (SQLException none) {
            throw new SQLException("no driver takes jdbc:" + scheme + ": add its jar to `files`, or to the worker's CLASSPATH");
        }
        connection = DriverManager.getConnection(url);
    }

    private void run(String sql, List<Cell> values) throws SQLException, IOException {
        Statement statement = values.isEmpty() ? connection.createStatement() : connection.prepareStatement(sql);
        running = statement;
        // MySQL's own driver streams only at this size.
        boolean isConnectorJ = connection.getMetaData().getDriverName().startsWith("MySQL Connector");
        statement.setFetchSize(isConnectorJ ? Integer.MIN_VALUE : 1000);
        for (int at = 0; at < values.size(); at++) {
            bind((PreparedStatement) statement, at + 1, values.get(at));
        }
        boolean hasRows = values.isEmpty() ? statement.execute(sql) : ((PreparedStatement) statement).execute();
        while (true) {
            int changed = hasRows ? -1 : statement.getUpdateCount();
            if (hasRows) {
                stream(statement.getResultSet());
            } else if (changed >= 0) {
                add('n', Integer.toString(changed));
                send('U');
            }
            if (!hasRows && changed < 0 || QUERY_ENGINES.contains(scheme)) {
                break;
            }
            hasRows = statement.getMoreResults();
        }
        for (SQLWarning warning = statement.getWarnings(); warning != null; warning = warning.getNextWarning()) {
            System.out.write((warning.getMessage() + "\n").getBytes(UTF_8));
        }
        running = null;
        statement.close();
    }

    private void bind(PreparedStatement statement, int number, Cell value) throws SQLException {
        if (value.kind == '0') {
            statement.setNull(number, Types.NULL);
        } else if (value.kind == 'b') {
            statement.setBoolean(number, value.text.equals("true"));
        } else if (value.kind == 'n' && value.text.matches("-?\\d{1,9}")) {
            statement.setInt(number, Integer.parseInt(value.text));
        } else if (value.kind == 'n' && value.text.matches("-?\\d{1,18}")) {
            statement.setLong(number, Long.parseLong(value.text));
        } else if (value.kind == 'n') {
            statement.setBigDecimal(number, new BigDecimal(value.text));
        } else if (scheme.equals("postgresql")) {
            // It then takes whichever type its place needs.
            statement.setObject(number, value.text, Types.OTHER);
        } else {
            // Hive's driver writes the value into the statement, and escapes only its quotes.
            statement.setString(number, scheme.equals("hive2") ? value.text.replace("\\", "\\134") : value.text);
        }
    }

    private void stream(ResultSet rows) throws SQLException, IOException {
        List<Column> all = columnsOf(rows);
        for (Column column : all) {
            add('t', column.name);
        }
        send('H');
        while (rows.next()) {
            for (int at = 0; at < all.size(); at++) {
                addValue(rows, at + 1, all.get(at).type);
            }
            send('R');
        }
    }

    private static List<Column> columnsOf(ResultSet rows) throws SQLException {
        List<Column> all = new ArrayList<>();
        for (int number = 1; number <= rows.getMetaData().getColumnCount(); number++) {
            all.add(new Column(rows.getMetaData(), number));
        }
        return all;
    }

    private void addValue(ResultSet rows, int number, int type) throws SQLException, IOException {
        switch (type) {
            case Types.BOOLEAN:
                boolean truth = rows.getBoolean(number);
                add('b', rows.wasNull() ? null : Boolean.toString(truth));
                break;
            case Types.TINYINT: case Types.SMALLINT: case Types.INTEGER: case Types.BIGINT:
            case Types.REAL: case Types.FLOAT: case Types.DOUBLE:
                add('n', rows.getString(number));
                break;
            case Types.BINARY: case Types.VARBINARY: case Types.LONGVARBINARY: case Types.BLOB:
                // Hive's driver has no `getBytes`.
                addBytes('x', scheme.equals("hive2") ? (byte[]) rows.getObject(number) : rows.getBytes(number));
                break;
            default:
                add('t', rows.getString(number));
        }
    }

    private void describe(String query) throws SQLException, IOException {
        boolean isHive = scheme.equals("hive2");
        try (Statement statement = connection.createStatement()) {
            columns.addAll(columnsOf(statement.executeQuery(query)));
        }
        add('t', isHive ? "`" : connection.getMetaData().getIdentifierQuoteString().trim());
        for (Column column : columns) {
            // Hive puts the table's name before each.
            add('t', isHive ? column.name.substring(column.name.lastIndexOf('.') + 1) : column.name);
        }
    }

    /** A batch that is refused is undone and sent again row by row, where the database can undo it. */
    private void load(List<Cell> fields) throws SQLException, IOException {
        int rows = fields.size() / filled.size();
        int step = QUERY_ENGINES.contains(scheme) ? Math.max(1, FIELDS_PER_INSERT / filled.size()) : rows;
        Savepoint before = inTransaction && connection.getMetaData().supportsSavepoints() ? connection.setSavepoint() : null;
        for (int first = 0; first < rows; first += step) {
            int end = Math.min(rows, first + step);
            try {
                insert(fields, first, end);
            } catch (BadField bad) {
                refuse(bad.row, bad.row, bad);
                return;
            } catch (SQLException error) {
                if (before == null || end - first == 1 || !undo(before)) {
                    refuse(first, end - 1, error);
                    return;
                }
                step = 1;
                first = -1;
            }
        }
    }

    private boolean undo(Savepoint before) {
        try {
            connection.rollback(before);
            return true;
        } catch (SQLException gone) {
            return false;
        }
    }

    private void refuse(int first, int last, Exception why) throws IOException {
        add('n', Integer.toString(first));
        add('n', Integer.toString(last));
        add('t', explain(why));
    }

    private static final class BadField extends SQLException {
        private static final long serialVersionUID = 1;
        final int row;

        BadField(int row, String column, String text) {
            super(String.format("the column %s cannot take \"%.100s\"", column, text));
            this.row = row;
        }
    }

    private void insert(List<Cell> fields, int first, int end) throws SQLException {
        int width = filled.size();
        boolean isBatch = !QUERY_ENGINES.contains(scheme) && end - first > 1;
        String marks = filled.stream().map(this::mark).collect(Collectors.joining(", ", "(", ")"));
        String sql = insert + String.join(", ", Collections.nCopies(isBatch ? 1 : end - first, marks));
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            running = statement;
            for (int row = first; row < end; row++) {
                for (int at = 0; at < width; at++) {
                    Cell field = fields.get(row * width + at);
                    try {
                        fill(statement, (isBatch ? 0 : (row - first) * width) + at + 1, field, filled.get(at).type);
                    } catch (RuntimeException unfit) {
                        throw new BadField(row, filled.get(at).name, field.text);
                    }
                }
                if (isBatch) {
                    statement.addBatch();
                }
            }
            if (isBatch) {
                statement.executeBatch();
            } else {
                statement.execute();
            }
        }
    }

    /** Hive's driver writes a date or a time as a text, which Spark will not store in such a column. */
    private String mark(Column column) {
        String type = column.type == Types.DATE ? "date" : column.type == Types.TIMESTAMP ? "timestamp" : null;
        return type != null && scheme.equals("hive2") ? "cast(? as " + type + ")" : "?";
    }

    /** Several databases convert no text by themselves. */
    private void fill(PreparedStatement statement, int number, Cell field, int type) throws SQLException {
        String text = field.text.trim();
        if (field.kind == '0') {
            statement.setNull(number, scheme.equals("postgresql") ? Types.NULL : type);
            return;
        }
        switch (scheme.equals("postgresql") ? Types.OTHER : type) {
            case Types.BOOLEAN:
                int found = List.of("false", "true", "f", "t", "0", "1").indexOf(text.toLowerCase(Locale.ROOT));
                statement.setBoolean(number, List.of(false, true).get(found % 2));
                break;
            case Types.TINYINT: case Types.SMALLINT: case Types.INTEGER: case Types.BIGINT:
                statement.setLong(number, Long.parseLong(text));
                break;
            case Types.DECIMAL: case Types.NUMERIC:
                statement.setBigDecimal(number, new BigDecimal(text));
                break;
            case Types.REAL: case Types.FLOAT: case Types.DOUBLE:
                statement.setDouble(number, Double.parseDouble(text));
                break;
            case Types.DATE:
                statement.setDate(number, Date.valueOf(LocalDate.parse(text)));
                break;
            case Types.TIMESTAMP:
                String whole = text.length() == 10 ? text + "T00:00" : text.replace(' ', 'T');
                statement.setTimestamp(number, Timestamp.valueOf(LocalDateTime.parse(whole)));
                break;
            default:
                bind(statement, number, field);
        }
    }

    private static String explain(Throwable error) {
        String words = error instanceof SQLException ? String.valueOf(error.getMessage()) : error.toString();
        // Hive and Spark append their server's stack.
        return words.split("\n\\s+at ", 2)[0];
    }

    private void add(char kind, String text) throws IOException {
        addBytes(kind, text == null ? null : text.getBytes(UTF_8));
    }

    private void addBytes(char kind, byte[] content) throws IOException {
        DataOutputStream to = new DataOutputStream(answer);
        to.writeByte(content == null ? '0' : kind);
        to.writeInt(content == null ? 0 : content.length);
        to.write(content == null ? new byte[0] : content);
    }

    private void send(char kind) throws IOException {
        out.writeInt(answer.size() + 1);
        out.writeByte(kind);
        answer.writeTo(out);
        answer.reset();
    }

    private synchronized void cancel() {
        Statement statement = running;
        running = null;
        try {
            if (statement != null && !statement.isClosed()) {
                statement.cancel();
            }
        } catch (SQLException error) {
            System.err.println("[porpoise: the statement may still be running: " + explain(error) + "]");
        }
    }

    /** Oracle's driver commits what is open when a connection is closed. */
    private void close() {
        try {
            if (inTransaction) {
                connection.rollback();
            }
            if (connection != null) {
                connection.close();
            }
        } catch (SQLException error) {
            // The server undoes the work of a connection that is lost.
        }
    }
}
